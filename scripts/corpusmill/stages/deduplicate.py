"""Find the rows that repeat a row of an earlier shard, within one range of keys."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from corpusmill.cleaning.duplicates import RowKeys
from corpusmill.config.base import Model
from corpusmill.keys import Output
from corpusmill.shards.chosen import Duplicates, addresses
from corpusmill.shards.verdicts import CleanedShard
from loaders.format.columns import Array

PASS_ROWS = 4_000_000  # keys in memory at once, whatever the corpus's size


class DeduplicateTask(Model):
    shards: tuple[Output, ...]  # of clean
    index: int
    count: int


def run(task: DeduplicateTask, output: Path, threads: int) -> None:
    Duplicates.write(output, _passes(task))


def _passes(task: DeduplicateTask) -> Iterator[Array]:
    total = sum(len(_keys(shard).rows) for shard in task.shards)
    passes = total // (task.count * PASS_ROWS) + 1  # hashes spread evenly
    first, count = task.index * passes, task.count * passes
    for start, stop in pairwise(2**64 * n // count for n in range(first, first + passes + 1)):
        parts = [_range(shard, number, start, stop) for number, shard in enumerate(task.shards)]
        keys = RowKeys(*map(np.concatenate, zip(*parts, strict=True)))
        yield np.sort(keys.originals_and_repeats()[1])


def _keys(shard: str) -> RowKeys:
    keys = CleanedShard.read(shard).keys
    assert keys
    return keys


def _range(shard: str, number: int, start: int, stop: int) -> tuple[Array, Array, Array]:
    keys = _keys(shard)
    find = keys.high.searchsorted
    own = keys[find(np.uint64(start)) : find(np.uint64(stop - 1), "right")]
    # Copies, so that the shard is unmapped again.
    return own.high.copy(), own.low.copy(), addresses(number, own.rows)
