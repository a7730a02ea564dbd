"""Array steps on a block's bytes, for the fast paths of JSON Lines and CSV."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loaders.format.columns import Array

# The arrays for a block take many times its size, so a longer one is left to the row parsers.
MAX_BYTES = 10_000_000
BLOCK_BYTES = 1 << 20  # the arrays for a block of this size stay in the processor's cache


def flat(texts: pa.Array) -> tuple[Array, Array]:
    """A large_string array's bytes, uint8 [bytes], and its offsets in them, int64 [rows + 1]."""
    _, offsets, data = texts.buffers()
    cuts = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    return np.frombuffer(data, np.uint8)[cuts[0] : cuts[-1]], cuts - cuts[0]


def take(texts: pa.Array, indices: Array) -> pa.Array:
    """`pa.array` would import pandas."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(indices, np.int64))]
    return texts.take(pa.Array.from_buffers(pa.int64(), len(indices), buffers))


def cells_at(cells: pa.Array, firsts: Array, counts: Array, position: int) -> pa.Array:
    """Of rows that have `counts` cells from `firsts`. One that is too short gives an empty cell."""
    taken = take(cells, firsts + np.minimum(position, counts - 1))
    is_short = counts <= position
    return pc.if_else(pa.array(is_short), "", taken) if is_short.any() else taken


def cut(data: Array, offsets: Array) -> pa.Array:
    """The strings between ascending offsets, without a copy."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def between(data: Array, starts: Array, stops: Array) -> pa.Array:
    """The strings of some ascending spans."""
    bounds = np.zeros(2 * len(starts) + 1, np.int64)
    bounds[1::2], bounds[2::2] = starts, stops
    return take(cut(data, bounds), np.arange(1, len(bounds), 2))


def without(data: Array, offsets: Array, starts: Array, stops: Array) -> tuple[Array, Array]:
    """The bytes outside some ascending spans, and where offsets that are in no span move to."""
    kept, places = flat(between(data, np.append(0, stops), np.append(starts, len(data))))
    before = np.searchsorted(starts, offsets)  # the spans before each offset
    return kept, places[before] + offsets - np.append(0, stops)[before]


def count_before(data: Array, places: Array, byte: int) -> Array | None:
    """How many of `byte` stand right before each place. None if that is too slow to count.

    The last byte of `data` must be another, as it stands before place 0.
    """
    counts = np.zeros(len(places), np.uint8)
    going = np.flatnonzero(data.take(places - 1) == byte)
    for count in range(1, 256):
        if not len(going):
            return counts
        counts[going] = count
        going = going[data[places[going] - (count + 1)] == byte]
    return None


def runs(places: Array) -> tuple[Array, Array]:
    """Of ascending places: the index at which each run of neighbours starts, and its length."""
    firsts = np.flatnonzero(np.diff(places, prepend=-2) != 1)
    return firsts, np.diff(firsts, append=len(places))


def ranges(starts: Array, counts: Array) -> Array:
    """range(start, start + count) for each pair, end to end."""
    ends = np.cumsum(counts)
    return np.asarray(np.repeat(starts - (ends - counts), counts) + np.arange(counts.sum()))
