"""Which rows `temperature` and `weights` drew for an epoch, in states of formats 1 and 2."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import permute
from loaders.plans.runs import changes, edges_of


def draws_before(epoch: int, groups: Array, counts: Array, quota: Array) -> Array:
    """Return how many rows each class has given to the epochs before this one.

    A group's rows are drawn in one fixed order, so none comes again until all have come. Any
    stretch of that order is spread evenly over the classes, so it has the group's mix of lengths.
    """
    draws = np.zeros_like(counts)
    edges = changes(groups).tolist()
    for first, end in pairwise(edges):
        draws[first:end] = drawn_by_class(counts[first:end], epoch * int(quota[groups[first]]))
    return draws


def drawn_by_class(counts: Array, drawn: int) -> Array:
    """Return how many of the first `drawn` rows in that order are of each of a group's classes."""
    bounds = edges_of(counts)
    rounds, turns = divmod(drawn, int(bounds[-1]))
    return np.asarray(rounds * counts + np.diff(_had_turn(bounds, turns)))


def _had_turn(bounds: Array, turns: int) -> Array:
    """Return how many of the rows below each bound are among the first `turns` to go.

    The even rows go before the odd ones, and so on within each half.
    """
    had, rows = np.zeros_like(bounds), int(bounds[-1])
    while 0 < turns < rows:
        evens = (rows + 1) // 2
        if turns <= evens:
            bounds, rows = (bounds + 1) // 2, evens
        else:
            had += (bounds + 1) // 2
            bounds, rows, turns = bounds // 2, rows - evens, turns - evens
    return had + bounds if turns else had


@dataclass(frozen=True, eq=False)
class DrawCounts:
    """After a change of options, a group gave those of its rows that had come least often."""

    counts: Array  # [rows] when it began. Only their differences within a group matter
    groups: Array  # [rows]
    key: int  # of the order among equals
    epoch: int  # in which it began
    first: Array  # by group: the rows that it gives to the rest of that epoch
    quota: Array  # and to each later one

    def rows(self, epoch: int) -> Array:
        """Return the rows of an epoch, ascending, each as often as it comes."""
        before = self.counts if epoch == self.epoch else self.counts_after(epoch - 1)
        return np.arange(len(before)).repeat(self.counts_after(epoch) - before)

    def counts_after(self, epoch: int) -> Array:
        drawn, counts = self.first + (epoch - self.epoch) * self.quota, self.counts.copy()
        order = self.groups.argsort(kind="stable")
        for low, high in pairwise(changes(self.groups[order]).tolist()):
            members = order[low + permute(np.arange(high - low), high - low, self.key)]
            counts[members] = _levelled(counts[members], int(drawn[self.groups[members[0]]]))
        return counts


def _levelled(counts: Array, draws: int) -> Array:
    """Return the counts after adding one, so many times, to the first of the lowest."""
    least = int(counts.min())
    at_most = np.bincount(counts - least).cumsum()  # by level above the least
    costs = at_most.cumsum() - at_most  # of raising all to that level
    level = int(costs.searchsorted(draws, "right")) - 1
    more, rest = divmod(draws - int(costs[level]), int(at_most[level]))
    raised = np.maximum(counts, least + level + more)
    raised[np.flatnonzero(counts <= least + level)[:rest]] += 1
    return raised
