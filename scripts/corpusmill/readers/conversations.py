"""A record's conversation, wherever `messages` says that it is."""

from collections.abc import Callable, Mapping
from typing import Any

from corpusmill.config.corpora import TOOLS, MessagePlaces
from loaders.errors import InputError
from loaders.text.conversation import conversation_text


def conversation_of(places: str | MessagePlaces, find: Callable[[str], Any], tools: Any) -> str:
    """`find` gives the record's value at a place."""
    if isinstance(places, str):
        return conversation_text(find(places), tools)
    messages: list[Any] = []
    for role, own in places:
        values = [value for value in map(find, own) if value not in (None, "")]
        if all(isinstance(value, list) for value in values):
            messages += (message for value in values for message in value)
        elif all(type(value) in (str, int, float) for value in values):
            messages.append({"role": role, "content": "\n\n".join(map(str, values))})
        else:
            raise InputError(
                f"messages.{role} leads to {values!r:.60}. Name text, or a list of messages."
            )
    return conversation_text(messages, tools)


def of_table_row(places: str | MessagePlaces, row: Mapping[str, Any]) -> str:
    """`row` is by place. A table gives each object the keys of all, so nulls are left out."""
    return conversation_of(places, lambda x: _without_nulls(row[x]), _without_nulls(row.get(TOOLS)))


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
