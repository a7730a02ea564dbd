"""What a run leaves out: rows that were excluded, and batches that were skipped.

Neither changes a plan. So every other row keeps its batch, and every batch its number.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from loaders.format.columns import Array
from loaders.plans.runs import NEVER, changes, expand
from loaders.views.view import View

BatchNumber = tuple[int, int]  # a batch's epoch, and its number in that epoch


class SkippedBatches(NamedTuple):
    first: BatchNumber
    end: BatchNumber


@dataclass(frozen=True, eq=False)
class Exclusion:
    """From one batch on, no source gives these rows of a stored split."""

    begins: BatchNumber
    version: str
    split: str
    rows: Array  # their stored numbers, ascending. There is one at least

    def concerns(self, split: View) -> bool:
        return (self.version, self.split) == (split.version, split.name)

    def has(self, stored: Array) -> Array:
        """Return whether it has each of these rows."""
        return np.asarray(self.rows.take(self.rows.searchsorted(stored), mode="clip") == stored)

    @cached_property
    def saved(self) -> list[Any]:
        """A state has the first row and the length of each run of rows."""
        edges = changes(self.rows - np.arange(len(self.rows)))
        runs = self.rows[edges[:-1]].tolist(), np.diff(edges).tolist()
        return [self.begins, self.version, self.split, *runs]


@dataclass(frozen=True, eq=False)
class Omissions:
    """A method that changes nothing returns the very same object, which a loop watches."""

    exclusions: tuple[Exclusion, ...] = ()  # in the order in which they begin. No two share a row
    skipped: tuple[SkippedBatches, ...] = ()

    def excluding(self, new: Exclusion) -> "Omissions":
        """Return them with an exclusion that begins no earlier than any other."""
        rows, others = new.rows, self.exclusions
        alike = [old for old in others if (old.version, old.split) == (new.version, new.split)]
        for old in alike:
            rows = rows[~old.has(rows)]
        if not len(rows):
            return self
        if alike and alike[-1].begins == new.begins:
            rows = np.union1d(alike[-1].rows, rows)
            others = tuple(old for old in others if old is not alike[-1])
        return replace(self, exclusions=(*others, replace(new, rows=rows)))

    def skipping(self, first: BatchNumber, end: BatchNumber) -> "Omissions":
        earlier = self.skipped
        if earlier and earlier[-1].end == first:
            first, earlier = earlier[-1].first, earlier[:-1]
        return replace(self, skipped=(*earlier, SkippedBatches(first, end)))

    def going_on_from(self, number: BatchNumber) -> "Omissions":
        """Return them for a run that stands at this batch, though it may have been further.

        It has then skipped no later batch, and no excluded row comes back.
        """
        latest = [*(x.begins for x in self.exclusions[-1:]), *(x.end for x in self.skipped[-1:])]
        if max(latest, default=number) <= number:
            return self
        return Omissions(
            tuple(replace(x, begins=min(x.begins, number)) for x in self.exclusions),
            tuple(x._replace(end=min(x.end, number)) for x in self.skipped if x.first < number),
        )

    def known_at(self, number: BatchNumber) -> "Omissions":
        """Return them without the exclusions that begin after a batch."""
        return replace(self, exclusions=tuple(x for x in self.exclusions if x.begins <= number))

    def excluded_since(self, split: View, stored: Array, epoch: int) -> Array:
        """Return, for each of some rows, the first batch of an epoch that leaves it out."""
        since = np.full(len(stored), NEVER)
        for exclusion in self.exclusions:
            begins_in, batch = exclusion.begins
            if begins_in <= epoch and exclusion.concerns(split):
                since[exclusion.has(stored)] = batch if begins_in == epoch else 0
        return since

    def to_json(self) -> dict[str, Any]:
        return {"excluded": [x.saved for x in self.exclusions], "skipped": self.skipped}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Omissions":
        exclusions = (
            Exclusion(tuple(begins), version, split, expand(np.array(firsts), np.array(counts)))
            for begins, version, split, firsts, counts in saved["excluded"]
        )
        skipped = (SkippedBatches(tuple(first), tuple(end)) for first, end in saved["skipped"])
        return cls(tuple(exclusions), tuple(skipped))
