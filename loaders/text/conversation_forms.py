"""Conversations as people write them, brought to the one form of `conversation`."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from loaders.errors import InputError
from loaders.text.conversation import (
    ARGUMENTS,
    ASSISTANT,
    INSTRUCTORS,
    MEDIA_KEYS,
    ROLES,
    SPELT_CALLS,
    SYSTEM,
    TOOL,
    USER,
    Conversation,
    Json,
    Message,
    ToolCall,
)

_ROLE_NAMES = {"human": USER, "gpt": ASSISTANT}
_ROLE_NAMES |= dict.fromkeys(("function", "function_response", "observation"), TOOL)
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_WEIGHT_KEYS = ("weight", "loss", "loss_mask", "loss_weight", "training", "train")
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_MEDIA_PARTS = (
    "image", "image_url", "input_image", "audio", "audio_url", "input_audio", "video", "video_url",
    "document", "file", "input_file",
)  # fmt: skip
_CALL_KEYS = ("tool_calls", "tool_call", "function_call", SPELT_CALLS)
_CALL_PARTS = ("tool_call", "tool_use")
_EXAMPLE = '[{"role": "user", "content": "Hello"}]'
_FIRST_SPEAKER = re.compile(r"\s*(### )?Human:")


def read_conversation(messages: Sequence[Message], record: Mapping[str, Any]) -> Conversation:
    """Join messages with the record's own `system`, tools and arguments for the template."""
    if not record:
        return Conversation(tuple(messages))
    for key in MEDIA_KEYS:
        if _has_media(record.get(key)):
            raise InputError(
                f"the record has `{key}`, and only text, reasoning and tool use can be stored. "
                "Remove it. Or, if the text stands without it, give the corpus a field from it, as "
                f"in `fields: {{media: {_leaf(key, record[key])}}}`."
            )
    if messages and (system := _system_text(record.get(SYSTEM))):
        if messages[0].role not in INSTRUCTORS:
            messages = [Message(SYSTEM, system), *messages]
        elif messages[0].content.strip() != system.strip():
            raise InputError(
                "the record's `system` differs from its first message. To take the messages "
                "alone, write `messages: {system: [], user: KEY}`, with the key of their list."
            )
    if not (record.get("tools") or record.get("functions") or record.get(ARGUMENTS)):
        return Conversation(tuple(messages))
    tools = _listed(record.get("tools") or record.get("functions"), "`tools`")
    arguments = _listed(record.get(ARGUMENTS), f"`{ARGUMENTS}`") or [{}]
    return Conversation(tuple(messages), tuple(map(_tool, tools)), dict(arguments[0]))


def read_messages(given: Any) -> list[Message]:
    """Read a list of messages, one message, either as JSON in a string, or a transcript."""
    if isinstance(given, str) and (transcript := read_transcript(given)):
        return transcript
    messages = []
    for number, item in enumerate(_listed(given, "the messages"), 1):
        role, content = item.get("role"), item.get("content")
        if len(item) == 2 and role in ROLES and type(content) is str:
            messages.append(Message(role, content))
            continue
        try:
            messages += _messages(item)
        except InputError as error:
            raise InputError(f"message {number} {error}") from None
    return messages


def read_transcript(text: str) -> list[Message]:
    """Read turns that start with `Human:` and `Assistant:`. Other text gives no message."""
    if not (first := _FIRST_SPEAKER.match(text)):
        return []
    start = "\n*### " if first[1] else "\n\n" if "\n\nAssistant:" in text else "\n"
    parts = re.split(f"{start}(Human|Assistant):", text[first.end() :])
    roles = [USER, *(USER if speaker == "Human" else ASSISTANT for speaker in parts[1::2])]
    messages = [Message(role, said.strip()) for role, said in zip(roles, parts[::2], strict=True)]
    # A prompt ends with the name of the one who is to answer.
    return messages[:-1] if messages[-1] == Message(ASSISTANT, "") else messages


def _listed(value: Any, what: str) -> list[Mapping[str, Any]]:
    """Return a list of objects. Tables often hold it, or each of them, as JSON in a string."""
    if type(value) is list and all(type(item) is dict for item in value):
        return value
    try:
        items = _from_json(value) if _is_given(value) else []
        items = [items] if isinstance(items, Mapping) and items else items or []
        if isinstance(items, Sequence) and not isinstance(items, str):
            objects = list(map(_from_json, items))
            if all(isinstance(item, Mapping) for item in objects):
                return objects
    except ValueError:
        pass
    example = f" such as {_EXAMPLE}" if what == "the messages" else ""
    raise InputError(f"{what} must be a list of objects{example}, not {value!r:.60}.")


def _from_json(value: Any) -> Any:
    return json.loads(value, strict=False) if isinstance(value, str) else value


def _is_given(value: Any) -> bool:
    """pandas writes NaN for an empty cell."""
    return bool(value.strip()) if isinstance(value, str) else value is not None and value == value


def _has_media(value: Any) -> bool:
    """Tell an image or the like from what a table has in its place in a row of text."""
    if isinstance(value, list | tuple):
        return any(map(_has_media, value))
    if isinstance(value, Mapping):
        return any(map(_has_media, value.values()))
    if isinstance(value, str):
        return value.strip() not in ("", "[]")
    return not (value is None or isinstance(value, int | float))


def _leaf(place: str, value: Any) -> str:
    """Return the dotted place of one value within another, and by choice of a file's name."""
    if isinstance(value, list | tuple):
        return _leaf(f"{place}.0", value[0]) if value else place
    if isinstance(value, Mapping) and value:
        key = "path" if "path" in value or "bytes" in value else next(iter(value))
        return _leaf(f"{place}.{key}", value.get(key))
    return place


def _system_text(given: Any) -> str:
    try:
        return _plain_text(given) if _is_given(given) else ""
    except InputError as error:
        raise InputError(f"the record's `system` {error}") from None


def _messages(given: Mapping[str, Any]) -> Iterator[Message]:
    """Yield the tool results that a message holds, and then the message itself."""
    rest = {key: value for key, value in given.items() if value is not None}
    role = rest.pop("role", None) or rest.pop("from", None)
    if role is None:
        raise InputError(f"is {given!r:.60}, with no `role`. Write {_EXAMPLE}.")
    content = rest.pop("content" if "content" in rest else "value", None)
    refusal = rest.pop("refusal", None)
    calls = []
    for key in _CALL_KEYS:
        if key in rest and not (key == SPELT_CALLS and isinstance(rest[key], str)):
            calls += _listed(rest.pop(key), f"has `{key}`, which")
    role = role.strip().lower() if isinstance(role, str) else role
    if role == "function_call":  # ShareGPT's role for a message that is only tool calls
        role, content, calls = ASSISTANT, "", _listed(content, "is a function_call, which")
    if (role := _ROLE_NAMES.get(str(role), role)) not in ROLES:
        raise InputError(
            f"has the role {role!r:.40}, which a chat template would leave out or misread. Use "
            f"one of {', '.join(ROLES)}."
        )
    for key in MEDIA_KEYS:
        if _has_media(rest.pop(key, None)):
            raise _not_text(f"`{key}`")
    reasonings = [_plain_text(rest.pop(key)) for key in _REASONING_KEYS if key in rest]
    weights = [_weight(key, rest.pop(key)) for key in _WEIGHT_KEYS if key in rest]
    if not content and (refusal or calls or reasonings or SPELT_CALLS in rest):
        content = refusal or ""
    if role in (TOOL, "ipython") and content is not None and not _is_text_or_parts(content):
        content = json.dumps(content, ensure_ascii=False, default=str)

    texts, thoughts, has_results = [], [], False
    for kind, part in _parts(content):
        if kind in _TEXT_PARTS:
            texts.append(_text_of(part, kind))
        elif kind in _REASONING_KEYS:
            thoughts.append(_text_of(part, kind))
        elif kind in _CALL_PARTS:
            calls += _listed(part.get("value") or part.get(kind) or part, "has a call, which")
        elif kind == "tool_result":
            has_results = True
            named = {"tool_call_id": part["tool_use_id"]} if part.get("tool_use_id") else {}
            yield Message(TOOL, _plain_text(part.get("content") or ""), extras=named)
        else:
            raise _not_text(f"a part of the type {kind!r:.40}")
    reasoning = "\n\n".join(dict.fromkeys(filter(str.strip, [*reasonings, *thoughts])))
    if role != ASSISTANT and (calls or reasoning):
        raise InputError(f"has reasoning or a tool call, but the role {role}. Use assistant.")
    if texts or role == ASSISTANT or not has_results:
        weight = min(weights, default=1) if role == ASSISTANT else 1
        tool_calls, extras = tuple(map(_tool_call, calls)), dict(sorted(rest.items()))
        yield Message(role, "".join(texts), reasoning, tool_calls, weight, extras)


def _is_text_or_parts(content: Any) -> bool:
    """Tell these from a tool's result that is a JSON value."""
    if isinstance(content, list) and content:
        kinds = (*_TEXT_PARTS, *_MEDIA_PARTS, "tool_result")
        return all(isinstance(part, Mapping) and part.get("type") in kinds for part in content)
    return isinstance(content, str)


def _parts(content: Any) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """Yield each part of a message's content with its type. A string is a part of text."""
    for part in content if isinstance(content, list | tuple) else [content]:
        if isinstance(part, str):
            yield "text", {"text": part}
        elif isinstance(part, Mapping) and ("type" in part or "text" in part):
            yield part.get("type") or "text", part
        else:
            raise InputError(f"has the content {content!r:.60}. Give it text.")


def _text_of(part: Mapping[str, Any], kind: str) -> str:
    for key in (kind, "text", "value", "content"):
        if part.get(key) is not None:
            return part[key] if isinstance(part[key], str) else _plain_text(part[key])
    raise InputError(f"has the part {part!r:.60}, with no `text`. Give it one.")


def _plain_text(content: Any) -> str:
    texts = []
    for kind, part in _parts(content):
        if kind not in _TEXT_PARTS:
            raise _not_text(f"a part of the type {kind!r:.40}")
        texts.append(_text_of(part, kind))
    return "".join(texts)


def _not_text(what: str) -> InputError:
    return InputError(
        f"has {what}, and only text, reasoning and tool use can be stored. Remove it."
    )


def _weight(key: str, given: Any) -> float:
    spelt = str(given).lower()
    try:
        weight = float({"true": "1", "false": "0"}.get(spelt, spelt))
    except ValueError:
        raise InputError(f"has `{key}`: {given!r:.40}. Give it 0 or 1, for all of it.") from None
    if not _is_given(weight):
        return 1
    return int(weight) if weight.is_integer() else weight


def _tool_call(given: Mapping[str, Any]) -> ToolCall:
    nested = _listed(given.get("function"), "has a tool call whose `function`")
    function = dict(nested[0] if nested else given)
    if not isinstance(name := function.pop("name", None), str) or not name.strip():
        raise InputError(f"has the tool call {given!r:.60}, with no `name`. Give it one.")
    keys = (key for key in ("arguments", "input", "parameters", "args") if key in function)
    arguments = _arguments(function.pop(next(keys, ""), None), name)
    call_id = None if given.get("id") is None else str(given["id"])
    return ToolCall(name, arguments, call_id, function if nested else {})


def _arguments(given: Any, tool: str) -> Any:
    """Decode JSON in a string, however often it was encoded. Other text stays as it is."""
    while isinstance(given, str) and given.lstrip().startswith(("{", '"{')):
        try:
            given = _from_json(given)
        except ValueError as error:
            raise InputError(
                f"calls {tool!r:.40} with arguments that are not JSON ({error}). Mend them."
            ) from None
    return given if _is_given(given) else {}


def _tool(given: Mapping[str, Any]) -> Json:
    """Return a tool as templates expect it: OpenAI's form, with a `function` in it."""
    if "name" not in given or "function" in given:
        return dict(given)
    function = {"parameters" if x == "input_schema" else x: given[x] for x in given if x != "type"}
    return {"type": "function", "function": function}
