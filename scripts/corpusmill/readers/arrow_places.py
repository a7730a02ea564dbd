"""Dotted places in an Arrow table: the steps that lead to one, and the values that are there."""

import json
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.readers.blocks import column_of
from corpusmill.readers.records import ITSELF, list_index
from loaders.errors import InputError

_NEWLINE = column_of([b"\n"])[0]  # `pa.scalar` would import pandas


@dataclass(frozen=True)
class Key:
    """A step to a map's value."""

    name: str


@dataclass(frozen=True)
class Item:
    """A step to a list's item, or with no index to each."""

    index: int | None


Step = str | Key | Item  # a string names a struct's field


@dataclass(frozen=True)
class Place:
    steps: tuple[Step, ...]
    type: pa.DataType  # of what the last step leads to

    @property
    def is_many(self) -> bool:
        return Item(None) in self.steps

    @property
    def column(self) -> str:
        """What Parquet has to decode for this place. It is empty for all of the table."""
        return ".".join(map(str, takewhile(lambda step: isinstance(step, str), self.steps)))


def is_list(kind: pa.DataType) -> bool:
    return hasattr(kind, "value_field") and not pa.types.is_map(kind)


def find_place(kind: pa.DataType, dotted: str, where: object, key: str) -> Place:
    """Follow a dotted name from a value of type `kind`. `key` is the config's that has the name."""
    steps: list[Step] = []
    rest = "" if dotted == ITSELF else dotted
    while rest:
        name, _, after = rest.partition(".")
        if is_list(kind):
            index = list_index(name)
            steps.append(Item(index))
            kind, rest = kind.value_type, rest if index is None else after
        elif pa.types.is_map(kind):
            if not pa.types.is_nested(kind.item_type):  # then any dots are the key's own
                name, after = rest, ""
            steps.append(Key(name))
            kind, rest = kind.item_type, after
        else:
            known = [child.name for child in kind] if pa.types.is_struct(kind) else []
            name, rest = (rest, "") if rest in known else (name, after)
            if known.count(name) != 1:
                raise InputError(
                    f"{where} has no single column {dotted!r}; there are "
                    f"{', '.join(map(repr, known[:12])) or 'no fields below it'}. Correct `{key}`."
                )
            steps.append(name)
            kind = kind.field(name).type
    return Place(tuple(steps), kind)


def values_at(column: pa.Array, steps: tuple[Step, ...]) -> pa.Array:
    """One value for each of `column`: null where a step finds none, and a list for each `Item`."""
    if not steps:
        return column
    step, rest = steps[0], steps[1:]
    if isinstance(step, str):
        return values_at(pc.struct_field(column, [step]), rest)
    if isinstance(step, Key):
        return values_at(_looked_up(column, step.name), rest)
    lists = _large_lists(column)
    if step.index is None:
        items = pa.LargeListArray.from_arrays(lists.offsets, values_at(lists.values, rest))
        return pc.if_else(lists.is_valid(), items, None)
    starts, counts = np.asarray(lists.offsets)[:-1], np.asarray(lists.value_lengths().fill_null(0))
    at = step.index + counts * (step.index < 0)
    return values_at(lists.values.take(pa.array(starts + at, mask=(at < 0) | (at >= counts))), rest)


def joined_text(column: pa.Array, if_null: bytes | None) -> pa.Array:
    """Return large_string, with lists joined by newlines. The bytes are not checked yet.

    A null becomes `if_null`. If that is None, a null item makes its whole list null.
    """
    if pa.types.is_dictionary(column.type):
        return joined_text(column.dictionary_decode(), if_null)
    if hasattr(column.type, "value_type"):
        lists = _large_lists(column)
        items = joined_text(lists.values, if_null)
        texts = pc.binary_join(pa.LargeListArray.from_arrays(lists.offsets, items), _NEWLINE)
        texts = pc.if_else(lists.is_valid(), texts, pa.nulls(1, texts.type)[0])
    else:
        texts = spelt(column)
    return texts if if_null is None else pc.coalesce(texts, column_of([if_null])[0])


def spelt(column: pa.Array) -> pa.Array:
    """large_string. A float takes the fewest digits that give it back."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if isinstance(column.type, pa.JsonType):  # `datasets` gives it to a column of mixed types
        return pa.array(map(_from_json, column.to_pylist()), pa.large_string())
    return pc.cast(column, options=pc.CastOptions(pa.large_string(), allow_invalid_utf8=True))


def _from_json(spelling: str | None) -> str | None:
    """Return a JSON string's text, None for its null, and anything else as it is spelt."""
    with suppress(ValueError):
        value = json.loads(spelling or "null", strict=False)
        if value is None or isinstance(value, str):
            return value
    return spelling


def item_type(place: Place, of_objects: bool, where: object) -> pa.DataType:
    """The type of the rows that `items_at` gives."""
    kind = place.type
    if is_list(kind):
        kind = kind.value_type
    elif pa.types.is_map(kind):
        kind = kind.item_type
    elif pa.types.is_struct(kind) and len({child.type for child in kind}) == 1:
        kind = kind[0].type
    else:
        raise InputError(
            f"{where}: `records` leads to {kind}. Name a list, a map, or a struct whose fields "
            "are all of one type."
        )
    while of_objects and is_list(kind):
        kind = kind.value_type
    return kind


def items_at(column: pa.Array, place: Place, of_objects: bool) -> pa.Array:
    """The items of all lists at a place, in order. With `of_objects`, those of their lists."""
    values = values_at(column, place.steps)
    for _ in range(place.steps.count(Item(None))):
        values = values.flatten()
    if pa.types.is_map(values.type):
        values = _entries(values).flatten().field(1)
    elif pa.types.is_struct(values.type):
        # A table gives each object the keys of all, so a null is no item.
        order = np.arange(values.type.num_fields * len(values)).reshape(values.type.num_fields, -1)
        values = pa.concat_arrays(values.flatten()).take(order.T.ravel()).drop_null()
    else:
        values = values.flatten()
    while of_objects and is_list(values.type):
        values = values.flatten()
    return values


def _large_lists(column: pa.Array) -> pa.Array:
    return column.cast(pa.large_list(column.type.value_type))


def _entries(maps: pa.Array) -> pa.Array:
    """Each map as a list of (key, value)."""
    return maps.cast(pa.large_list(pa.struct([maps.type.key_field, maps.type.item_field])))


def _looked_up(maps: pa.Array, key: str) -> pa.Array:
    """Each map's value for a key. Of several, Parquet's specification takes the last."""
    lists = _entries(maps)
    keys, values = lists.flatten().flatten()
    rows = np.repeat(np.arange(len(maps)), np.asarray(lists.value_lengths().fill_null(0)))
    found = np.asarray(pc.indices_nonzero(pc.equal(keys.cast(pa.large_string()), key)), np.int64)
    at = np.full(len(maps), -1)
    np.maximum.at(at, rows[found], found)
    return values.take(pa.array(at, mask=at < 0))
