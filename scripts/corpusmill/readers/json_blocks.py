"""The fast path of JSON Lines: Arrow parses a block of lines at once.

Arrow knows no lines, lets `nul` pass in a value that it skips, and takes a missing key for null.
So a regular expression first checks the lines' words, and the row parser judges each null text.
"""

import json
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from corpusmill.arrays import to_ragged
from corpusmill.readers.arrow_places import find_place, joined_text, spelt, values_at
from corpusmill.readers.blocks import column_of, taken
from corpusmill.readers.json_record import MAX_COMMAS, RecordPlaces, record_texts
from corpusmill.readers.records import list_index
from corpusmill.readers.text import is_utf8, strings
from loaders.format.columns import Array
from loaders.format.schema import FieldType

_MAX_DEPTH = 6  # deeper lines are left to the row parser
_MAX_BACKSLASHES = 64  # before a quote
_SPACE = r"[ \t\r]*"
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_PLAIN_KEY = r'"[^"\\.\n]*"'
# Any number but -0, whose sign an integer would lose.
_NUMBER = r"(?:(?:-?[1-9]\d*|0)(?:\.\d+)?|-0\.\d+)(?:[eE][-+]?\d+)?"


def read_block(lines: pa.Array, wanted: RecordPlaces) -> tuple[Array, list[pa.Array]] | None:
    """Return whether each line has text, bool [lines], and a column for each wanted place.

    Return None unless the row parser is sure to give the same, and so for any line that it refuses.
    """
    data, places = to_ragged(lines).values, (*wanted.texts, *wanted.fields)
    if len(data) > MAX_COMMAS or any("" in place.split(".") for place in places):
        return None
    pattern = _lines_pattern(has_paths=any("." in place for place in places))
    if not pc.match_substring_regex(_without_string_values(data), pattern)[0].as_py():
        return None
    is_filled = pc.match_substring(lines, "{")
    filled = np.from_dlpack(is_filled.cast(pa.uint8())).view(bool)
    first = int(filled.argmax())
    try:
        columns = _parsed(data, json.loads(lines[first].as_py()), wanted)
        if len(columns[0]) < len(lines):
            nulls = pa.nulls(len(lines), pa.large_string())
            columns = [pc.replace_with_mask(nulls, is_filled, column) for column in columns]
        for number, texts in enumerate(columns[: len(wanted.texts)]):
            columns[number] = _without_nulls(texts, lines, RecordPlaces((wanted.texts[number],)))
    except (pa.ArrowException, ValueError):
        return None
    return filled, columns


@cache
def _lines_pattern(has_paths: bool) -> str:
    """Match lines that are blank or one object, and in which each word is JSON's.

    With `has_paths`, no key may hold a dot, as such a key would take the place of a path.
    """
    key = f"{_PLAIN_KEY if has_paths else _STRING}{_SPACE}:"
    value = f"(?:{_STRING}|{_NUMBER}|true|false|null){_SPACE}"
    inside = ""
    for _ in range(_MAX_DEPTH):
        inside = rf"(?:[ \t\r,]|{key}|{value},|[\[{{]{inside}[\]}}])*(?:{value})?"
    line = rf"{_SPACE}(?:\{{{inside}\}}{_SPACE})?"
    return rf"^(?:{line}\n)*{line}$"


def _without_string_values(data: Array) -> pa.Array:
    """Return the lines as one binary value, with empty string values, which Arrow does check."""
    quotes = np.flatnonzero(data == ord('"'))
    is_escaped, doubtful = np.zeros(len(quotes), bool), np.arange(len(quotes))
    for distance in range(1, _MAX_BACKSLASHES):
        doubtful = doubtful[data.take(quotes[doubtful] - distance, mode="clip") == ord("\\")]
        is_escaped[doubtful] ^= True
        if not len(doubtful):
            break
    quotes = quotes[:0] if len(doubtful) else quotes[~is_escaped]
    pairs = quotes[: len(quotes) // 2 * 2].reshape(-1, 2)  # [strings, 2]
    following = data.take(pairs[:, 1] + 1, mode="clip")
    values = pairs[(following != ord(":")) & (following > ord(" "))] + [1, 0]
    pieces = strings(data, np.concatenate([[0], values.ravel(), [len(data)]]))
    kept = to_ragged(taken(pieces, np.arange(0, len(pieces), 2))).values
    return strings(kept, np.array([0, len(kept)])).view(pa.large_binary())


def _parsed(data: Array, sample: Any, wanted: RecordPlaces) -> list[pa.Array]:
    """Return the records' columns, if they are nested like `sample`. Else raise an error."""
    places = (*wanted.texts, *wanted.fields)
    types: list[FieldType] = ["text"] * len(wanted.texts)
    types += wanted.field_types
    row_types = (_arrow_type(sample, x.split("."), y) for x, y in zip(places, types, strict=True))
    schema = pa.unify_schemas([pa.schema(row_type) for row_type in row_types])
    table = pyarrow.json.read_json(
        pa.BufferReader(data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
    )
    [records] = table.to_struct_array().chunks
    found = [find_place(records.type, place, "", "") for place in places]
    texts, fields = found[: len(wanted.texts)], found[len(wanted.texts) :]
    if not all(_holds_strings(place.type) for place in texts) or any(x.is_many for x in fields):
        raise ValueError("a text is no string, or a field is a list")
    columns = [joined_text(values_at(records, place.steps), if_null=None) for place in texts]
    columns += [spelt(values_at(records, place.steps)) for place in fields]
    if not all(map(is_utf8, columns)):
        raise ValueError("a text has half of a surrogate pair")
    return columns


def _arrow_type(sample: Any, names: list[str], wanted: FieldType) -> pa.DataType:
    """Return the type of a value like `sample`, with nothing but what `names` lead to."""
    if isinstance(sample, list):
        has_index = bool(names) and list_index(names[0]) is not None
        return pa.list_(_arrow_type(next(iter(sample), None), names[has_index:], wanted))
    if names:
        inner = sample.get(names[0]) if isinstance(sample, dict) else None
        return pa.struct({names[0]: _arrow_type(inner, names[1:], wanted)})
    if isinstance(sample, str) or (sample is None and wanted == "text"):
        return pa.large_string()
    if isinstance(sample, bool):
        return pa.bool_()
    # A float loses its spelling, which only a field of numbers can do without.
    return pa.float64() if wanted == "number" else pa.int64()


def _holds_strings(kind: pa.DataType) -> bool:
    return _holds_strings(kind.value_type) if pa.types.is_list(kind) else kind == pa.large_string()


def _without_nulls(texts: pa.Array, lines: pa.Array, wanted: RecordPlaces) -> pa.Array:
    """Replace each null by what the row parser reads in its line."""
    if not texts.null_count:
        return texts
    doubtful = map(str.strip, lines.filter(texts.is_null()).to_pylist())
    found = [record_texts(line, wanted, "")[0] if line else b"" for line in doubtful]
    return pc.replace_with_mask(texts, texts.is_null(), column_of(found))
