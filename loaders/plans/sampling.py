"""Temperature and weights: how many rows each class gives to an epoch, and which."""

import itertools

import numpy as np

from loaders.format.columns import Array
from loaders.plans.runs import changes, edges_of


def quotas(counts: Array, pairs: Array, weights: Array, temperature: float) -> Array:
    """The rows that each group gives to an epoch, in all as many as there are.

    Each argument is by group; `pairs` numbers the groups' pairs.
    """
    weighted = counts * (weights / weights[counts > 0].max())
    by_pair = np.bincount(pairs, weighted)
    shares = np.where(by_pair > 0, (by_pair / by_pair.max()) ** (1 / temperature), 0)
    result = np.zeros_like(counts)
    for pair, quota in enumerate(_apportion(int(counts.sum()), shares)):
        if quota:
            result[pairs == pair] = _apportion(quota, weighted[pairs == pair])
    return result


def apportioned(total: int, quota: Array) -> Array:
    """So many rows, by group, in the proportions of a quota."""
    return np.array(_apportion(total, quota)) if total else np.zeros_like(quota)


def _apportion(total: int, shares: Array) -> list[int]:
    # Rounded first, since the last bits of a power differ between machines.
    parts = [round(share * 2**36) for share in (shares / shares.max()).tolist()]
    whole, rests = zip(*(divmod(total * part, sum(parts)) for part in parts), strict=True)
    lucky = sorted(range(len(parts)), key=lambda i: -rests[i])[: total - sum(whole)]
    return [count + (i in lucky) for i, count in enumerate(whole)]


def draws_before(epoch: int, groups: Array, counts: Array, quota: Array) -> Array:
    """How many rows each class has given to the epochs before this one.

    A group's rows are drawn in one fixed order, so none comes again until all have come. Any
    stretch of that order is spread evenly over the classes, so it has the group's mix of lengths.
    """
    draws = np.zeros_like(counts)
    edges = changes(groups).tolist()
    for first, end in itertools.pairwise(edges):
        draws[first:end] = drawn_by_class(counts[first:end], epoch * int(quota[groups[first]]))
    return draws


def drawn_by_class(counts: Array, drawn: int) -> Array:
    """How many of the first `drawn` rows in that order are of each of a group's classes."""
    bounds = edges_of(counts)
    rounds, turns = divmod(drawn, int(bounds[-1]))
    return np.asarray(rounds * counts + np.diff(_had_turn(bounds, turns)))


def _had_turn(bounds: Array, turns: int) -> Array:
    """How many of the rows below each bound are among the first `turns` to go.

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
