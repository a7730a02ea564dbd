"""Find the rows that repeat a row of an earlier shard, within one range of keys."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.stages.shards import read_arrays, write_blocks
from corpusmill.stages.tasks import Deduplicate
from loaders.rows import Array

ROW_BITS = 40  # a row's place is its shard, then this many bits for its row
PASS_ROWS = 4_000_000  # keys in memory at once, whatever the corpus's size


def run(task: Deduplicate, output: Path, threads: int) -> None:
    write_blocks(output, pa.schema([("place", pa.int64())]), _passes(task))


def _passes(task: Deduplicate) -> Iterator[list[pa.Array]]:
    total = sum(len(read_arrays(shard)["key.row"]) for shard in task.shards)
    passes = total // (task.count * PASS_ROWS) + 1  # hashes spread evenly
    first, count = task.index * passes, task.count * passes
    for start, stop in pairwise(2**64 * n // count for n in range(first, first + passes + 1)):
        parts = [_range(shard, number, start, stop) for number, shard in enumerate(task.shards)]
        high, low, place = map(np.concatenate, zip(*parts, strict=True))
        order, repeated = sorted_repeats(high, low, place)
        yield [pa.array(np.sort(place[order[repeated]]))]


def _range(shard: str, number: int, start: int, stop: int) -> tuple[Array, Array, Array]:
    arrays = read_arrays(shard)
    high = arrays["key.high"]
    rows = slice(
        high.searchsorted(np.uint64(start)), high.searchsorted(np.uint64(stop - 1), "right")
    )
    # Copies, so that the shard is unmapped again.
    places = arrays["key.row"][rows] + (number << ROW_BITS)
    return high[rows].copy(), arrays["key.low"][rows].copy(), places


def sorted_repeats(high: Array, low: Array, place: Array) -> tuple[Array, Array]:
    """The order by (high, low, place), and in that order whether a key equals the one before."""
    order = np.argsort(high)
    tied = np.flatnonzero(np.diff(high[order]) == 0)
    spots = np.union1d(tied, tied + 1)  # only these need the slower sort by three keys
    rows = order[spots]
    order[spots] = rows[np.lexsort((place[rows], low[rows], high[rows]))]
    repeated = np.zeros(len(order), bool)
    repeated[tied + 1] = low[order[tied]] == low[order[tied + 1]]
    return order, repeated
