"""A record's conversation, wherever `messages` says that it is."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from corpusmill.readers.records import HISTORY, MessagePlaces
from loaders.errors import InputError
from loaders.text.conversation import ASSISTANT, INSTRUCTORS, SYSTEM, USER, Message
from loaders.text.conversation_forms import read_conversation, read_messages, read_transcript


def conversation_of(
    places: str | MessagePlaces, find: Callable[[str], Any], beside: Mapping[str, Any]
) -> str:
    """Return a row's text. `find` gives the record's value at a place.

    `beside` has those of the corpus's `keys_beside_messages` that the record has.
    """
    if isinstance(places, str):
        if isinstance(given := find(places), dict) and given:
            raise InputError(
                f"{places!r} is one object, {given!r:.60}. In `messages`, name a list of messages."
            )
        return read_conversation(read_messages(given), beside).to_text()
    messages = _of_role(SYSTEM, list(map(find, places.system or ())))
    for history in map(find, places.history) if places.history else [beside.get(HISTORY)]:
        messages += _of_history(history)
    messages += _of_role(USER, list(map(find, places.user)))
    answer = _of_role(ASSISTANT, list(map(find, places.assistant)))
    # Some data sets repeat the prompt at the start of each answer.
    instructions = [x for x in messages if x.role in INSTRUCTORS]
    for repeated in (messages, messages[len(instructions) :]):
        if answer[: len(repeated)] == repeated:
            answer = answer[len(repeated) :]
            break
    return read_conversation(messages + answer, beside).to_text()


def _of_role(role: str, values: Sequence[Any]) -> list[Message]:
    """Join the texts that a role's places lead to, or take the messages that are there."""
    values = [x for x in values if x not in (None, "", []) and x == x]  # pandas writes NaN
    if not values:
        return []
    if all(type(value) in (str, int, float) for value in values):
        text = "\n\n".join(map(str, values))
        is_transcript = role == USER and text.rstrip().endswith("Assistant:")
        return (read_transcript(text) if is_transcript else []) or [Message(role, text)]
    if not all(isinstance(value, list | dict) for value in values):
        raise InputError(
            f"messages.{role} leads to {values!r:.60}. Name text, a message or a list of messages."
        )
    messages = []
    for value in values:
        first = value[0] if isinstance(value, list) else value
        if isinstance(first, dict) and not first.keys() & {"role", "from"}:
            is_message = first is value and "type" not in first
            value = {"role": role, **value} if is_message else {"role": role, "content": value}
        messages += read_messages(value)
    return messages


def _of_history(history: Any) -> list[Message]:
    """Read Alpaca's earlier turns: a list of [question, answer], or else of messages."""
    try:
        if isinstance(history, str) and history.lstrip().startswith("["):
            history = json.loads(history)
        if isinstance(history, list) and all(type(x) is list and len(x) == 2 for x in history):
            turns = (zip((USER, ASSISTANT), pair, strict=True) for pair in history)
            history = [{"role": role, "content": text} for pair in turns for role, text in pair]
        return read_messages(history)
    except ValueError:
        raise InputError(
            f"the history is {history!r:.60}. Give it a list of [question, answer], or add "
            "`history: []` to `messages` to do without it."
        ) from None


def from_arrow(value: Any, kind: pa.DataType) -> Any:
    """Return a table's value as JSON would give it.

    A table gives each struct the keys of all, so nulls are left out. Arrow's JSON type is decoded.
    """
    if value is None or isinstance(value, str):
        is_json = getattr(kind, "extension_name", None) == "arrow.json"
        return json.loads(value, strict=False) if is_json and value else value
    if pa.types.is_struct(kind):
        fields = (field for field in kind if value[field.name] is not None)
        return {field.name: from_arrow(value[field.name], field.type) for field in fields}
    if pa.types.is_map(kind):
        return {key: from_arrow(item, kind.item_type) for key, item in value.items()}
    if isinstance(value, list):
        return [from_arrow(item, kind.value_type) for item in value]
    return value
