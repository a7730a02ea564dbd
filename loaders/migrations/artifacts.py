"""The manifest and the recipe of an artifact of format 1 or 2, as format 3 has them.

The functions here take and give plain JSON. No file of an artifact is ever rewritten.
"""

import re
from collections.abc import Container
from copy import deepcopy
from typing import Any

Json = dict[str, Any]

# A warning's example: a row's text as Python spells a string, and then its place in brackets.
_QUOTED_ROW = re.compile(r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*") \((.+?, \w+ \d+)\)""")
_WHITE_SPACE = {
    "documents": "kept_with_lf",
    **dict.fromkeys(["jsonl", "json", "parquet", "huggingface"], "kept"),
}


def current_manifest(document: Json) -> Json:
    """Return what manifest.json would say of the same files in the newest format."""
    if document["format"] >= 3:
        return document
    schema = document.get("schema") or _schema_of_format_1(document["columns"])
    return document | {"schema": _with_roles(schema), "has_raw_text": True}


def current_recipe(document: Json) -> Json:
    """Return the recipe of manifest.json in today's keys, with the meaning that it had."""
    recipe: Json = document["recipe"]
    if document["format"] >= 3:
        return recipe
    recipe = deepcopy(recipe)
    _add_unset_keys(recipe)
    _name_former_defaults(recipe)
    recipe["white_space"] = {
        name: _WHITE_SPACE.get(corpus["format"], "stripped")
        for name, corpus in recipe["corpora"].items()
    }
    if warnings := recipe["warnings"]:
        # They quoted rows as read, also those that a hook or a rule had removed.
        recipe["warnings"] = [_QUOTED_ROW.sub(r"\1", warning) for warning in warnings]
    return recipe


def former_hook_file(files: Container[str]) -> str | None:
    """Return where formats 1 and 2 kept a hook that is one file, if the artifact has it there."""
    return "hook.py" if "hook.py" in files else None


def _add_unset_keys(recipe: Json) -> None:
    """Add the keys that came after format 1, which a recipe had only where they were set."""

    def add(settings: Json, **defaults: Any) -> None:
        settings |= {key: value for key, value in defaults.items() if key not in settings}

    add(recipe, warnings=[])
    add(recipe["dataset"], lang_names={}, template=None, chat=False, scores={}, edit={})
    add(recipe["dataset"]["clean"], quality=False, near_dedup=False, keep={})
    tokenizer = recipe["dataset"]["tokenizer"]
    for side in [tokenizer] if "type" in tokenizer else tokenizer.values():
        if side["type"] == "bytelevel":
            add(side, pattern="gpt2", reserved=0)
    for corpus in recipe["corpora"].values():
        add(corpus, fields={}, clean=None, max_malformed=0)
    for sources in (recipe["resources"].values(), *recipe["inputs"].values()):
        for source in sources:
            for file in source["files"].values():
                add(file, member=None)


def _name_former_defaults(recipe: Json) -> None:
    """Write out each setting whose default or meaning has changed since format 2."""
    # No setting builds what is now refused, such as an ordinary piece as a tag.
    recipe["only_warns"] = True
    if chat := recipe["dataset"]["chat"]:
        recipe["dataset"]["chat"] = {**({} if chat is True else chat), "left_out": "accept"}
    for corpus in recipe["corpora"].values():
        if isinstance(corpus.get("messages"), dict):
            corpus["messages"]["history"] = []
        if corpus["format"] == "tsv":
            corpus["quoted"] = False
        if corpus["format"] in ("tsv", "csv") and corpus["header"] is None:
            fields = (field["from"] for field in corpus["fields"].values())
            places = [*corpus["columns"].values(), *fields]
            if all(isinstance(place, int) for place in places):
                corpus["header"] = False


def _with_roles(schema: list[Json]) -> list[Json]:
    """Formats 1 and 2 name a side after its role, but for a conversation, which has spans."""
    is_chat = any(column["kind"] == "spans" for column in schema)
    return [
        column | {"role": "conversation" if is_chat else column["name"]}
        if column["kind"] == "text"
        else column
        for column in schema
    ]


def _schema_of_format_1(sides: list[str]) -> list[Json]:
    """Format 1 stores no schema, as it has no fields and no conversations."""
    ids = [
        {"name": side, "kind": "ids", "side": side, "is_nullable": side == "source"}
        for side in sides
    ]
    if "target" in sides:
        ids.append({"name": "prompt", "kind": "ids", "side": "target", "is_optional": True})
    return [*ids, *({"name": side, "kind": "text"} for side in sides)]
