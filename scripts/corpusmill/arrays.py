"""Arrow columns as NumPy arrays and back, and hashes of text."""

import unicodedata
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_digest

from loaders.format.columns import Array, Ragged


def to_ragged(column: pa.Array) -> Ragged:
    """A large_string's bytes or a large_list's values, without a copy."""
    if not len(column):
        dtype = getattr(column.type, "value_type", pa.uint8())
        return Ragged(pa.array([], dtype).to_numpy(), np.zeros(1, np.int64))
    offsets = np.frombuffer(column.buffers()[1], np.int64, len(column) + 1, 8 * column.offset)
    if pa.types.is_large_list(column.type):
        values = column.values.to_numpy()
    else:
        values = np.frombuffer(column.buffers()[2] or b"", np.uint8)
    return Ragged(values[offsets[0] : offsets[-1]], offsets - offsets[0])


def to_lists(rows: Ragged, nulls_of: pa.Array | None = None) -> pa.Array:
    """Return a large_list, which is null wherever the column `nulls_of` is."""
    mask = nulls_of.is_null() if nulls_of is not None and nulls_of.null_count else None
    return pa.LargeListArray.from_arrays(rows.offsets, rows.values, mask=mask)


def to_strings(rows: Ragged) -> pa.Array:
    buffers = map(pa.py_buffer, (rows.offsets, rows.values))
    return pa.LargeStringArray.from_buffers(len(rows), *buffers)


def to_numpy(column: pa.Array | pa.ChunkedArray) -> Array:
    return np.asarray(column.to_numpy(zero_copy_only=False))


def joined_fields(parts: Iterable[Any]) -> list[Array]:
    """Return each field of some dataclasses of arrays, with the parts end to end."""
    by_field = zip(*(vars(part).values() for part in parts), strict=True)
    return list(map(np.concatenate, by_field))


def lengths(column: pa.Array) -> Array:
    """int64 [rows]: bytes of a large_string, or values of a large_list. A null has none."""
    return np.diff(to_ragged(column).offsets)


def slices(texts: pa.Array, size: int) -> list[pa.Array]:
    """Consecutive rows, about `size` bytes at a time. Each row counts for a byte more."""
    offsets = to_ragged(texts).offsets + np.arange(len(texts) + 1)
    cuts = offsets.searchsorted(np.arange(0, offsets[-1], size)).tolist()
    return [texts[start:stop] for start, stop in pairwise([*cuts, len(texts)]) if start < stop]


def literal(text: str) -> str:
    """A pattern for just this text. RE2 refuses some of the escapes that `re.escape` makes."""
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)


def string(value: Any) -> pa.Scalar:
    return pa.scalar(value, pa.large_string())


def normalized(texts: pa.Array, form: str | None) -> pa.Array:
    """As the engine normalizes: by Python's Unicode tables, not Arrow's."""
    if form is None or pc.all(pc.string_is_ascii(texts)).as_py():
        return texts
    rows = [text and unicodedata.normalize(form, text) for text in texts.to_pylist()]  # type: ignore[arg-type]
    return pa.array(rows, pa.large_string())


def text_hashes(texts: pa.Array) -> Array:
    """uint64 [rows, 2]: XXH3-128 of each text, which is the same on every machine and release."""
    rows = texts.view(pa.large_binary()).fill_null(b"\xff").to_pylist()  # no text is that byte
    digests = b"".join(map(xxh3_128_digest, rows))
    return np.frombuffer(digests, ">u8").astype(np.uint64).reshape(-1, 2)


def positions_in(known: Array, values: Array) -> Array:
    """int64: where each value is in sorted `known`, or -1. Unlike np.isin, it sorts nothing."""
    if not len(known):
        return np.full(len(values), -1)
    at = np.minimum(known.searchsorted(values), len(known) - 1)
    return np.where(known[at] == values, at, -1)


def repeats(*columns: Array) -> Array:
    """Return int64 [rows]: how many rows directly before each are equal to it in all columns."""
    rows = np.arange(len(columns[0]))
    is_first = rows == 0
    for column in columns:
        is_first[1:] |= column[1:] != column[:-1]
    return np.asarray(rows - np.maximum.accumulate(rows * is_first))


def order_of_hashes(hashes: Array) -> Array:
    """A stable argsort of uint64, which is as fast with many equal ones as with none."""
    low = np.uint64(2 ** len(hashes).bit_length() - 1)
    packed = np.sort(hashes & ~low | np.arange(len(hashes), dtype=np.uint64))
    order: Array = (packed & low).view(np.int64)
    rest: Array = hashes[order].argsort(kind="stable")  # few are out of order, and it sees that
    return order[rest]


def uniform(hashes: Array) -> Array:
    """float64 in (0, 1], from uint64."""
    return ((hashes >> np.uint64(11)) + np.uint64(1)) / float(2**53)
