"""Telling an object that wraps a file's rows from one that is a row, and finding its `records`."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from corpusmill.readers.json_record import checked_record
from corpusmill.readers.records import ITSELF, RecordFormat, list_index

_SEARCHED_LEVELS = 4


def records_advice(corpus: RecordFormat, text: str, *, joins_strings: bool) -> str | None:
    """The keys that read the rows in an object, or None if it holds none or is one itself.

    With `joins_strings`, a list of strings is the text of one row.
    """
    try:
        record = checked_record(text.strip(), partial(json.loads, strict=False))
    except (ValueError, RecursionError):
        return None
    place = corpus.text_places(corpus.languages)[0]
    names, key = place.split("."), "messages" if corpus.is_chat else "columns"
    if place not in record and names[0] not in record:
        path = next(_paths_to_rows(record, names[0], ()), None)
        return None if path is None else f"Set `records: {'.'.join(path) or ITSELF}`."
    is_one_text = joins_strings or corpus.is_chat
    if not (depth := _last_list(record, names, is_one_text)):
        return None
    records, rest = ".".join(names[:depth]), ".".join(names[depth:]) or ITSELF
    return f"Set `records: {records}`, and start `{key}` at its items: `{rest}` for `{place}`."


def _last_list(record: Any, names: list[str], is_one_text: bool) -> int:
    """How many of `names` lead to the last list, if they lead to several values. Else 0."""
    values, depth = [record], 0
    for number, name in enumerate(names, 1):
        values = [x[name] for x in values if isinstance(x, dict) and name in x]
        is_end = number == len(names)
        if is_one_text if is_end else list_index(names[number]) is not None:
            break
        while any(isinstance(x, list) for x in values):
            values, depth = [item for x in values if isinstance(x, list) for item in x], number
    return depth if len(values) > 1 else 0


def _paths_to_rows(value: Any, key: str, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The paths to lists, and to objects, whose first item has `key`."""
    if not isinstance(value, dict | list) or not value or len(path) > _SEARCHED_LEVELS:
        return
    first = value[0] if isinstance(value, list) else next(iter(value.values()))
    if isinstance(first, dict) and key in first:
        yield path
    elif isinstance(inner := first if isinstance(value, list) else value, dict):
        for name, item in inner.items():
            yield from _paths_to_rows(item, key, (*path, name))
