"""Link each item to the first with the same key of 128 bits: within a shard, and then across all.

An item is a row, or a part of one such as a line. Its id is its shard's number and its own.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from corpusmill.keys import PartlyRead
from corpusmill.shards.arrow import NamedColumn
from corpusmill.shards.links import THIS_SHARD, Links, Matches, row_ids
from corpusmill.shards.planned import TaskPlan
from corpusmill.shards.sorted_table import SortedTable, key_ranges
from corpusmill.shards.task import Task
from loaders.format.columns import Array

SHARDS_PER_RANGE = 64
PASS_KEYS = 3_000_000  # in memory at once, whatever the corpus's size

# The columns of a shard's `ItemKeys`, each key once and ascending, so that a task can read a range.
DISTINCT_KEYS = NamedColumn[SortedTable]("distinct_keys", SortedTable)


@dataclass(frozen=True)
class ItemKeys:
    """Each array is [items]."""

    high: Array  # uint64
    low: Array  # uint64
    numbers: Array  # int64. Of equal keys, the one with the lowest number is the first
    places: Array  # int64

    def __getitem__(self, index: Array) -> "ItemKeys":
        return ItemKeys(*(column[index] for column in vars(self).values()))

    def within_shard(self) -> tuple[SortedTable, Matches]:
        """Return the value of DISTINCT_KEYS, and a match for each item that is not in it."""
        order, is_repeat = self._sorted()
        distinct = SortedTable.of(*vars(self[order[~is_repeat]]).values())
        found = self._matches(order, is_repeat)
        return distinct, Matches(found.rows, row_ids(THIS_SHARD, found.ids), found.places)

    def repeats(self) -> Matches:
        """Return the numbers of the later items, each with that of the first one."""
        return self._matches(*self._sorted())

    def _matches(self, order: Array, is_repeat: Array) -> Matches:
        later = np.flatnonzero(is_repeat)
        # Equal keys are neighbours, so the first stands right before each run of repeats.
        starts_run = np.diff(later, prepend=-1) > 1
        firsts = order[np.maximum.accumulate((later - 1) * starts_run)]
        return Matches(self.numbers[order[later]], self.numbers[firsts], self.places[firsts])

    def _sorted(self) -> tuple[Array, Array]:
        """Return the order by key and number, and in it whether a key equals the one before."""
        order = np.argsort(self.high)
        tied = np.flatnonzero(np.diff(self.high[order]) == 0)
        is_tied = np.zeros(len(order), bool)
        is_tied[tied] = is_tied[tied + 1] = True
        spots = np.flatnonzero(is_tied)  # only these need the slower sort by three keys
        close = self[order[spots]]
        order[spots] = order[spots][np.lexsort((close.numbers, close.low, close.high))]
        is_repeat = np.zeros(len(order), bool)
        is_repeat[tied + 1] = self.low[order[tied]] == self.low[order[tied + 1]]
        return order, is_repeat


def plan_repeats(plan: TaskPlan, keys: Mapping[int, str], size: int) -> tuple[str, ...]:
    """Return the files of links across shards. `keys` has each shard's DISTINCT_KEYS by number."""
    count = math.ceil(len(keys) / SHARDS_PER_RANGE) if len(keys) > 1 else 0
    tasks = (DeduplicateTask(shards=dict(keys), index=n, count=count) for n in range(count))
    return tuple(plan.add(task, size // count) for task in tasks)


class DeduplicateTask(Task):
    """It finds the items that repeat one of an earlier shard, within one range of keys."""

    shards: dict[int, PartlyRead]
    index: int
    count: int

    rule = "deduplicate"

    def run(self, output: Path, threads: int) -> None:
        Links(tuple(self._passes())).write(output)

    def _passes(self) -> Iterator[SortedTable]:
        # Each table is mapped anew each time, so that few shards are mapped at once.
        total = sum(len(DISTINCT_KEYS.read(file)) for file in self.shards.values())
        for span in key_ranges(self.index, self.count, total // (self.count * PASS_KEYS) + 1):
            parts = []
            for number, file in self.shards.items():
                high, low, items, places = DISTINCT_KEYS.read(file).between(*span)
                parts.append((high, low, row_ids(number, items), places))
            keys = ItemKeys(*map(np.concatenate, zip(*parts, strict=True)))
            yield keys.repeats().table(shard=0)  # the numbers are ids already
