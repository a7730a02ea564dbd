"""Find the rows that repeat a row of an earlier shard, within one range of keys."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from corpusmill.cleaning.duplicates import RowKeys
from corpusmill.keys import Output
from corpusmill.shards.chosen import Duplicates, addresses, key_ranges
from corpusmill.shards.sorted_table import SortedTable
from corpusmill.shards.task import Task
from corpusmill.shards.verdicts import CleanedShard
from loaders.format.columns import Array

PASS_ROWS = 4_000_000  # keys in memory at once, whatever the corpus's size


class DeduplicateTask(Task):
    shards: tuple[Output, ...]  # of clean
    index: int
    count: int

    read_in_part = frozenset({"shards"})


def run(task: DeduplicateTask, output: Path, threads: int) -> None:
    Duplicates(tuple(map(SortedTable.of, _passes(task)))).write(output)


def _passes(task: DeduplicateTask) -> Iterator[Array]:
    total = sum(len(_keys(shard)) for shard in task.shards)
    passes = total // (task.count * PASS_ROWS) + 1  # hashes spread evenly
    for span in key_ranges(task.index, task.count, passes):
        parts = []
        for number, shard in enumerate(task.shards):
            high, low, rows = _keys(shard).between(*span)
            parts.append((high, low, addresses(number, rows)))
        keys = RowKeys(*map(np.concatenate, zip(*parts, strict=True)))
        yield np.sort(keys.repeats())


def _keys(shard: str) -> SortedTable:
    """Mapped anew each time, so that few shards are mapped at once."""
    keys = CleanedShard.read(shard).keys
    assert keys is not None
    return keys
