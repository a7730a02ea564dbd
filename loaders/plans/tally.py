"""Sampling that goes on from a count of how often each row has come."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import permute
from loaders.plans.runs import changes


@dataclass(frozen=True, eq=False)
class Tally:
    """A group always gives those of its rows that have come least often."""

    counts: Array  # [rows] when it began. Only their differences within a group matter
    groups: Array  # [rows]
    key: int  # of the order among equals
    epoch: int  # in which it began
    first: Array  # by group: the rows that it gives to the rest of that epoch
    quota: Array  # and to each later one

    def rows(self, epoch: int) -> Array:
        """Those of an epoch, ascending, each as often as it comes."""
        before = self.counts if epoch == self.epoch else self.counts_after(epoch - 1)
        return np.arange(len(before)).repeat(self.counts_after(epoch) - before)

    def counts_after(self, epoch: int) -> Array:
        drawn, counts = self.first + (epoch - self.epoch) * self.quota, self.counts.copy()
        order = self.groups.argsort(kind="stable")
        for low, high in pairwise(changes(self.groups[order]).tolist()):
            own = order[low + permute(np.arange(high - low), high - low, self.key)]
            counts[own] = _levelled(counts[own], int(drawn[self.groups[own[0]]]))
        return counts


def _levelled(counts: Array, draws: int) -> Array:
    """After adding one, so many times, to the first of the lowest."""
    least = int(counts.min())
    at_most = np.bincount(counts - least).cumsum()  # by level above the least
    costs = at_most.cumsum() - at_most  # of raising all to that level
    level = int(costs.searchsorted(draws, "right")) - 1
    more, rest = divmod(draws - int(costs[level]), int(at_most[level]))
    raised = np.maximum(counts, least + level + more)
    raised[np.flatnonzero(counts <= least + level)[:rest]] += 1
    return raised
