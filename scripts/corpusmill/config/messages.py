"""From pydantic's errors to one sentence, with the line and the keys of the fault."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic_core import ErrorDetails
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from loaders.errors import without_url_secrets


def nearest(word: str, known: list[str]) -> str:
    """Return a sentence that suggests the known word which was probably meant."""
    close = get_close_matches(word.lower(), known, 1)
    return f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(known)}."


def first_fault(
    path: Path | str, root: Node, errors: list[ErrorDetails], with_line: bool = True
) -> str:
    def located(error: ErrorDetails) -> tuple[list[str], int]:
        unknown = (error["ctx"]["key"],) if error["type"] == "unknown_key" else ()
        return _follow(root, (*error["loc"], *unknown))

    # A union fails once for each of its members: the deepest failure is the one that was meant.
    first = located(errors[0])[0]
    rivals = [error for error in errors if located(error)[0][: len(first)] == first]
    error = max(rivals, key=lambda error: len(located(error)[0]))
    keys, line = located(error)
    if not keys and error["type"] == "value_error":
        return f"{path}: {_problem(error)}"
    where = f"{path}, line {line}" if with_line else path
    return f"{where}: {'.'.join(keys) or 'the top level'}: {_problem(error)}"


def _follow(node: Node, location: tuple[int | str, ...]) -> tuple[list[str], int]:
    """The keys of a pydantic location that stand in the file, and the last one's line."""
    keys, line = [], 1
    for part in location:
        children: dict[int | str, tuple[Node, Node]] = {}
        if isinstance(node, MappingNode):
            children = {key.value: (key, value) for key, value in node.value}
        elif isinstance(node, SequenceNode):
            children = {number: (item, item) for number, item in enumerate(node.value)}
        if part in children:
            key, node = children[part]
            keys.append(str(part))
            line = key.start_mark.line + 1
    return keys, line


def _problem(error: ErrorDetails) -> str:
    context: dict[str, Any] = error.get("ctx", {})
    match error["type"]:
        case "unknown_key":
            return f"unknown key. {nearest(context['key'], context['known'])}"
        case "missing" if isinstance(error["loc"][-1], int):
            return "a pair has two languages, as in `pairs: [[de, en]]`."
        case "missing":
            return f"the key `{error['loc'][-1]}` is missing. Add it."
        case "union_tag_not_found":
            wanted = context["discriminator"].strip("'")
            typed = list(error["input"]) if isinstance(error["input"], dict) else []
            if close := get_close_matches(wanted, typed, 1):
                return f"unknown key {close[0]!r}. Did you mean {wanted!r}?"
            return f"the key `{wanted}` is missing. Add it."
        case "union_tag_invalid":
            known = context["expected_tags"].replace("'", "").split(", ")
            name = context["discriminator"].strip("'")
            return f"unknown {name} {context['tag']!r}. {nearest(context['tag'], known)}"
        case _ if error["input"] is None:
            return "the value is missing. Give one, or delete the key."
        case "int_type" | "float_type" if isinstance(error["input"], str):
            return f"{error['input']!r} is text. Write a number, without quotes or separators."
        case "string_type" if isinstance(error["input"], int | float):
            return "this must be text. Put it in quotes."
        case "string_pattern_mismatch":
            return f"{error['input']!r} is not a name. Use letters, digits and _ . + - only."
        case "tuple_type" if "pairs" in error["loc"]:
            return "write a list of pairs, as in `pairs: [[de, en]]`, or `pairs: all`."
        case "model_type" | "model_attributes_type" | "dict_type":
            error = error | {"msg": "Input should be keys with values, as in {key: value}"}
        case "value_error":
            message = str(context["error"])
            return message if message[-1] in ".?" else f"{message}."
    given = without_url_secrets(repr(error["input"]))  # before it is cut, and so no longer a URL
    return f"{error['msg'].replace('Input', 'the value')}, not {given:.60}."
