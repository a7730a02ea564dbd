"""The fast path of JSON Lines: each distinct shape of line is parsed once.

A line's shape is the line with its string values emptied and its digits made alike:

    {"id": 72, "text": "Good night"}    has the shape    {"id": 1, "text": ""}

A line is valid if its shape and its strings are. The row parser reads each shape, with numbered
strings, and so says which strings of such a line make each text. Array code then gathers those.
A field may also be a word: a number, true or false. Words are numbered and gathered likewise.
"""

import json
import re
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.readers import json_strings, spans
from corpusmill.readers.fields import null_where
from corpusmill.readers.json_record import MAX_COMMAS, Wanted, checked_record, text_at, value_at
from loaders.errors import InputError
from loaders.format.columns import Array

_STRING = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?')
_STRING_OR_WORD = re.compile(_STRING.pattern + r"|[-+.\w]+")
_IN_WORD = np.array([re.fullmatch(rb"[-+.\w]", bytes([byte])) for byte in range(256)], bool)
_NULL = -1  # in place of a string's number
# Parsing a shape costs as much as the row parser's work on so many lines, or on so many bytes.
_SHAPE_LINES, _SHAPE_BYTES = 8, 8000
_FEW_SHAPES = 20


def read_block(lines: pa.Array, wanted: Wanted) -> tuple[Array, list[pa.Array]] | None:
    """Whether each line has text, bool [lines], and a column for each place that is wanted.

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

    bare = spans.without(data, offsets, opens + 1, closes)
    shapes = _alike_digits(*bare).dictionary_encode()
    worthwhile = max(_FEW_SHAPES, len(lines) // _SHAPE_LINES, len(data) // _SHAPE_BYTES)
    if len(shapes.dictionary) > worthwhile:
        return None
    distinct = [shape.strip() for shape in shapes.dictionary.to_pylist()]
    try:
        plans = [_plan(shape, wanted) for shape in distinct]
    except (InputError, ValueError, RecursionError):
        return None

    values = json_strings.decode(data, opens, closes)
    if values is None:
        return None
    shape_of = np.from_dlpack(shapes.indices).astype(np.int64)  # [lines]
    firsts = np.searchsorted(opens, offsets[:-1])  # [lines]: each one's first value
    columns = [
        _column(values, firsts, shape_of, own)
        for own in zip(*(p.texts for p in plans), strict=True)
    ]
    if wanted.fields:
        found = _Values(values, firsts, *_words(*bare))
        columns += [
            found.column(shape_of, own) for own in zip(*(p.fields for p in plans), strict=True)
        ]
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


# Numbers are parsed as such, so a text that is one is refused, and left to the row parser.
_parse = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False).decode


@dataclass(frozen=True)
class _Plan:
    """Where a line of one shape has what is wanted."""

    texts: list[list[int]]  # which of its string values are joined to make each
    fields: list[tuple[int, int]]  # which string each is, and which word; _NULL for the other


def _plan(shape: str, wanted: Wanted) -> _Plan:
    if not shape:
        return _Plan([[_NULL]] * len(wanted.texts), [(_NULL, _NULL)] * len(wanted.fields))
    strings, words = count(), count()

    def numbered(found: re.Match[str]) -> str:
        if not found[1]:
            number = next(words)
            return "null" if found[0] == "null" else str(number)
        if found[2] and found[1] == '""':  # perhaps a key that was taken for a value
            raise ValueError
        return found[0] if found[2] else f'"{next(strings)}"'

    record = checked_record(_STRING.sub(numbered, shape), _parse)
    texts = [[int(n or _NULL) for n in text_at(record, x).split("\n")] for x in wanted.texts]
    if wanted.fields:
        strings = count()
        record = _parse(_STRING_OR_WORD.sub(numbered, shape))
    values = (value_at(record, place) for place in wanted.fields)
    fields = [(int(x) if type(x) is str else _NULL, x if type(x) is int else _NULL) for x in values]
    return _Plan(texts, fields)


def _words(data: Array, offsets: Array) -> tuple[pa.Array, Array]:
    """What stands outside the strings of valid lines but signs, and each line's first such word."""
    is_quote = np.zeros(len(data), np.uint8)
    is_quote[json_strings.find_quotes(data)] = 1
    is_word = _IN_WORD[data] & (np.bitwise_xor.accumulate(is_quote) == 0)
    edges = np.flatnonzero(np.diff(is_word, prepend=False, append=False))
    starts, stops = np.append(edges[::2], len(data)), np.append(edges[1::2], len(data))
    return spans.between(data, starts, stops), np.searchsorted(starts, offsets[:-1])


@dataclass(frozen=True)
class _Values:
    strings: tuple[pa.Array, Array]
    first_strings: Array  # [lines]
    words: pa.Array  # the last is empty
    first_words: Array  # [lines]

    def column(self, shape_of: Array, plans: tuple[tuple[int, int], ...]) -> pa.Array:
        """One field of every line. `plans` has where each shape has it."""
        string, word = np.array(plans)[shape_of].T
        own = tuple([number] for number, _ in plans)
        column = _column(self.strings, self.first_strings, shape_of, own)
        if (is_word := word != _NULL).any():
            at = np.where(is_word, self.first_words + word, len(self.words) - 1)
            column = pc.if_else(pa.array(is_word), spans.take(self.words, at), column)
        return null_where(column, (string == _NULL) & ~is_word)


def _column(
    values: tuple[pa.Array, Array], firsts: Array, shape_of: Array, plans: tuple[list[int], ...]
) -> pa.Array:
    """One text of every line. `plans` has its strings for each shape."""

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
