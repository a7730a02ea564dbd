"""Finding and decoding all the strings in a block of JSON Lines at once."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.json as pj

from corpusmill.readers import spans
from corpusmill.readers.text import is_utf8
from loaders.format.columns import Array

_BACKSLASH = ord("\\")
_LIST_BYTES = 1 << 16  # some versions of Arrow refuse a record over 1 MB
_LIST = pj.ParseOptions(explicit_schema=pa.schema([("strings", pa.list_(pa.large_string()))]))


def find_quotes(data: Array) -> Array | None:
    """Where the quotes are that no backslash escapes. `data` must not end in a backslash."""
    quotes = np.flatnonzero(data == ord('"'))
    backslashes = spans.count_before(data, quotes, _BACKSLASH)
    return None if backslashes is None else quotes[backslashes & 1 == 0]


def decode(data: Array, opens: Array, closes: Array) -> tuple[pa.Array, Array] | None:
    """Some texts, and int64 [pairs + 1]: which is in each pair of quotes, then which is empty."""
    is_backslash = data == _BACKSLASH
    if np.count_nonzero(is_backslash) > 2 * len(opens):  # looking for the exceptions would not pay
        texts = _unescaped(data, opens, closes)
        return None if texts is None else (texts, np.arange(len(texts)))
    bounds = np.zeros(2 * len(opens) + 3, np.int64)
    bounds[1:-2:2], bounds[2:-2:2], bounds[-2:] = opens + 1, closes, len(data)
    spelt, places = spans.cut(data, bounds), np.arange(1, len(bounds), 2)
    before = np.searchsorted(bounds, np.flatnonzero(is_backslash), "right") - 1
    escaped = before[before & 1 == 1] // 2  # a backslash elsewhere is the caller's to judge
    escaped = escaped[np.diff(escaped, prepend=-1) > 0]
    if not len(escaped):
        return spelt, places
    texts = _unescaped(data, opens[escaped], closes[escaped])
    places[escaped] = len(spelt) + np.arange(len(escaped))
    return None if texts is None else (pa.concat_arrays([spelt, texts]), places)


def _unescaped(data: Array, opens: Array, closes: Array) -> pa.Array | None:
    """The text in each pair of quotes, and then an empty string.

    Arrow's parser is given nothing but lists of strings, as it lets some faults pass in what it
    skips. None for a wrong escape, half a surrogate pair or a bare control character.
    """
    listed, offsets = spans.flat(spans.between(data, opens, closes + 2))
    listed = listed.copy()
    listed[offsets[1:] - 1] = ord(",")
    cuts = offsets[np.searchsorted(offsets, np.arange(0, len(listed), _LIST_BYTES))].tolist()
    pieces: list[bytes | memoryview] = []
    for start, stop in pairwise(sorted({*cuts, len(listed)})):
        pieces += b'{"strings":[', listed.data[start : stop - 1], b"]}\n"
    records = b"".join([*pieces, b'{"strings":[""]}\n'])
    options = pj.ReadOptions(use_threads=False, block_size=len(records) + 1)
    try:
        [lists] = pj.read_json(pa.BufferReader(records), options, _LIST).column(0).chunks
    except pa.ArrowException:
        return None
    return lists.values if is_utf8(lists.values) else None
