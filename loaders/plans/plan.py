"""What every plan offers, and the cutting of a line of slots into batches.

A plan lays the epoch's rows out in slots. A batch is a run of slots, so it is two integers until
someone asks for its rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from loaders.format.columns import Array
from loaders.plans.even_order import spread
from loaders.plans.kept import Kept
from loaders.plans.keys import below, keys_for, permute
from loaders.plans.runs import edges_of, expand, locate

Below = Callable[[Array], Array]  # of some of a plan's slots: how many lie below each slot


class Bounds(ABC):
    """Where an epoch's batches start and end."""

    def __len__(self) -> int:
        return self.at_most(2**62)

    @abstractmethod
    def at_most(self, batches: int) -> int:
        """So many, or all that there are. This may cost much less than counting them all."""

    @abstractmethod
    def slots(self, batches: Array) -> tuple[Array, Array]:
        """Each batch's first slot and its number of rows."""

    # The rest is for the plans of splits, and not for a mix's.

    def taken(self, batches: int) -> tuple[Array, Array]:
        """The starts and sizes of stretches that hold the slots of the first so many."""
        raise NotImplementedError

    def only(self, below: Below) -> "Bounds":
        """Cut by the same rule from some of the slots, which are numbered without the gaps."""
        raise NotImplementedError

    def evenly(self) -> "Bounds":
        """If batches are shuffled, then so that any stretch has its share of each length."""
        return self


class BatchBounds(Bounds):
    """The batches of an epoch, as runs of equal batches: (first slot, rows in each, batches).

    With a key they are numbered in shuffled order.
    """

    def __init__(
        self,
        runs: Sequence[Sequence[int]],
        key: int | None,
        only: Callable[[Below], Bounds] | None = None,
    ) -> None:
        table = np.array(runs, np.int64).reshape(-1, 3)
        self._first, self._rows, self._edges = table[:, 0], table[:, 1], edges_of(table[:, 2])
        self._key, self._count, self._only = key, int(self._edges[-1]), only
        self._order: Callable[[Array, int, int], Array] = permute

    def at_most(self, batches: int) -> int:
        return min(batches, self._count)

    def slots(self, batches: Array) -> tuple[Array, Array]:
        if self._key is not None:
            batches = self._order(batches, self._count, self._key)
        run, within = locate(self._edges, batches)
        return self._first[run] + within * self._rows[run], self._rows[run]

    def taken(self, batches: int) -> tuple[Array, Array]:
        if self._key is not None and batches:
            return self.slots(np.arange(batches))
        return self._first, np.diff(self._edges.clip(max=batches)) * self._rows

    def only(self, below: Below) -> Bounds:
        return self if self._only is None else self._only(below)

    def evenly(self) -> Bounds:
        even = copy(self)
        even._order = spread
        return even


@dataclass(frozen=True)
class EpochPlan:
    """One epoch, the same on every rank."""

    bounds: Bounds
    rows: Callable[[Array], Array]  # slots -> the rows in them
    # Batches' first slots and sizes -> runs of batches that can be built together. The files of
    # each run are open until the next is asked for.
    stretches: Callable[[Array, Array], Iterable[slice]] = lambda starts, sizes: [slice(None)]

    def in_stretches(self, starts: Array, sizes: Array) -> Iterator[tuple[slice, Array]]:
        """Each such run, with its batches' rows end to end."""
        for run in self.stretches(starts, sizes):
            yield run, self.rows(expand(starts[run], sizes[run]))

    def taken(self, batches: int, skip: int) -> tuple[Array, Array]:
        """As Bounds.taken, with the first `skip` slots of the next batch."""
        starts, sizes = self.bounds.taken(batches)
        if not skip:
            return starts, sizes
        return np.append(starts, self.bounds.slots(np.array([batches]))[0]), np.append(sizes, skip)

    def only(self, slots: Kept) -> "EpochPlan":
        """The plan of these slots alone. They keep their order, and so their likeness in length."""

        def stretches(starts: Array, sizes: Array) -> Iterable[slice]:
            firsts = slots.places(starts)
            return self.stretches(firsts, slots.places(starts + sizes - 1) + 1 - firsts)

        return EpochPlan(
            self.bounds.only(slots.below), lambda own: self.rows(slots.places(own)), stretches
        )


def cut_by_rows(pools: Array, batch_size: int, drop_last: bool, key: int | None) -> BatchBounds:
    """Batches of `batch_size` that never cross pools; `pools` counts the slots of each.

    With a key, a pool's short batch lies at a keyed place. In a pool sorted by length that moves
    the cuts each epoch, and `drop_last` does not always drop the shortest rows.
    """
    full, rest = np.divmod(pools, batch_size)
    before = full if key is None else below(keys_for(key, np.arange(len(pools))), full + 1)
    first = edges_of(pools)[:-1]
    short = first + before * batch_size
    size = np.full_like(pools, batch_size)
    runs = [first, size, before, short, rest, (rest > 0) & (not drop_last)]
    table = np.column_stack([*runs, short + rest, size, full - before])

    def only(kept: Below) -> Bounds:
        return cut_by_rows(np.diff(kept(edges_of(pools))), batch_size, drop_last, key)

    return BatchBounds(table.reshape(-1, 3).tolist(), key, only)


def cut_by_tokens(
    pools: Array,
    widths: Array,
    counts: Array,
    max_tokens: int,
    key: int | None,
    max_rows: int | None = None,
) -> BatchBounds:
    """Batches of at most `max_tokens` over runs of `counts` slots, by pool and falling width.

    A batch is as wide as its first row, so it may run on into narrower rows of its pool.
    """
    ends = counts.cumsum()
    pool_ends = ends[pools.searchsorted(pools, "right") - 1]
    runs, slot = [], 0
    for width, end, pool_end in np.column_stack([widths, ends, pool_ends]).tolist():
        rows = max(1, min(max_tokens // width, max_rows or max_tokens))
        if (batches := min(-((slot - end) // rows), (pool_end - slot) // rows)) > 0:
            runs.append((slot, rows, batches))
            slot += rows * batches
        if slot < end:
            runs.append((slot, pool_end - slot, 1))
            slot = pool_end

    def only(kept: Below) -> Bounds:
        left = np.diff(kept(edges_of(counts)))
        return cut_by_tokens(pools, widths, left, max_tokens, key, max_rows)

    return BatchBounds(runs, key, only)
