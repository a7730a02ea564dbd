"""The fast path of JSON Lines: each distinct shape of line is parsed once.

A line's shape is the line with its string values emptied and its digits made alike:

    {"id": 72, "text": "Good night"}    has the shape    {"id": 1, "text": ""}

A line is valid if its shape and its strings are. The row parser reads each shape, with numbered
strings, and so says which strings of such a line make each field. Array code then gathers those.
"""

import json
import re
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.readers import json_strings, spans
from corpusmill.readers.json_record import MAX_COMMAS, field_texts
from loaders.errors import InputError
from loaders.rows import Array

_STRING = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?')
_NULL = -1  # in place of a string's number
# Parsing a shape costs as much as the row parser's work on so many lines, or on so many bytes.
_SHAPE_LINES, _SHAPE_BYTES = 8, 8000
_FEW_SHAPES = 20


def read_block(lines: pa.Array, fields: list[str]) -> tuple[Array, list[pa.Array]] | None:
    """Whether each line has text, bool [lines], and each field's column.

    None unless the row parser is sure to give the same, and so for any line that it would refuse.
    """
    data, offsets = spans.flat(lines)
    if len(data) > min(spans.MAX_BYTES, MAX_COMMAS) or data[-1] not in b"}\n":
        return None
    quotes = json_strings.find_quotes(data)
    if quotes is None or (np.searchsorted(quotes, offsets) & 1).any():
        return None
    after = quotes[1::2] + 1
    after += data.take(after) == ord(" ")
    opening = 2 * np.flatnonzero(data.take(after) != ord(":"))  # a colon follows a key
    opens, closes = quotes.take(opening), quotes.take(opening + 1)  # [values]

    shapes = _alike_digits(*spans.without(data, offsets, opens + 1, closes)).dictionary_encode()
    worthwhile = max(_FEW_SHAPES, len(lines) // _SHAPE_LINES, len(data) // _SHAPE_BYTES)
    if len(shapes.dictionary) > worthwhile:
        return None
    distinct = [shape.strip() for shape in shapes.dictionary.to_pylist()]
    try:
        plans = [_strings_of_fields(shape, fields) for shape in distinct]
    except (InputError, ValueError, RecursionError):
        return None

    values = json_strings.decode(data, opens, closes)
    if values is None:
        return None
    shape_of = np.from_dlpack(shapes.indices).astype(np.int64)  # [lines]
    firsts = np.searchsorted(opens, offsets[:-1])  # [lines]: each one's first value
    columns = [_column(values, firsts, shape_of, plan) for plan in zip(*plans, strict=True)]
    return np.array([bool(shape) for shape in distinct])[shape_of], columns


def _alike_digits(data: Array, offsets: Array) -> pa.Array:
    """The lines, with 1 for each run of digits in a number."""
    is_digit = data - np.uint8(ord("0")) < 10
    if not is_digit.any():
        return spans.cut(data, offsets)
    is_quote = data == ord('"')
    if (is_quote[1:] & (data[:-1] == ord("\\"))).any():  # then quotes do not show where keys end
        return spans.cut(data, offsets)
    edges = np.flatnonzero(np.diff(is_digit, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    in_key = np.bitwise_xor.accumulate(is_quote.view(np.uint8)).take(starts) == 1
    # Digits such as 007 are valid only in some places, so they stay for the parser to judge.
    zero_first = (data[starts] == ord("0")) & (stops - starts > 1) & (data[starts - 1] != ord("."))
    alike = ~(in_key | zero_first)
    starts, stops = starts[alike], stops[alike]
    data = data.copy()
    data[starts] = ord("1")
    return spans.cut(*spans.without(data, offsets, starts + 1, stops))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Whether a repeated key is a fault depends on its values, which a shape lacks."""
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError
    return record


# Numbers are parsed as such, so a field that holds one is refused, and left to the row parser.
_parse = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False).decode


def _strings_of_fields(shape: str, fields: list[str]) -> list[list[int]]:
    """For each field, which of the line's string values are joined to make it."""
    if not shape:
        return [[_NULL]] * len(fields)
    numbers = count()

    def numbered(string: re.Match[str]) -> str:
        if string[2] and string[1] == '""':  # perhaps a key that was taken for a value
            raise ValueError
        return string[0] if string[2] else f'"{next(numbers)}"'

    texts = field_texts(_STRING.sub(numbered, shape), fields, _parse)
    return [[int(number or _NULL) for number in text.split(b"\n")] for text in texts]


def _column(
    values: tuple[pa.Array, Array], firsts: Array, shape_of: Array, plans: tuple[list[int], ...]
) -> pa.Array:
    """One field of every line. `plans` has that field's strings for each shape."""

    def strings(firsts: Array, numbers: Array) -> pa.Array:
        texts, places = values
        return spans.take(texts, places[np.where(numbers == _NULL, -1, firsts + numbers)])

    numbers = np.concatenate(plans)
    if len(numbers) == len(plans):
        return strings(firsts, numbers[shape_of])
    counts = np.array([len(plan) for plan in plans])
    starts, counts = (np.cumsum(counts) - counts)[shape_of], counts[shape_of]
    items = strings(np.repeat(firsts, counts), numbers[spans.ranges(starts, counts)])
    buffers = [None, pa.py_buffer(np.append(0, np.cumsum(counts)))]
    lists = pa.Array.from_buffers(pa.large_list(items.type), len(counts), buffers, children=[items])
    return pc.binary_join(lists, spans.cut(np.array([10], np.uint8), np.array([0, 1]))[0])
