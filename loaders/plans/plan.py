"""What every plan offers, and the cutting of a line of slots into batches.

A plan lays the epoch's rows out in slots. A batch is a run of slots, so it is two integers until
someone asks for its rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import below, keys_for, permute
from loaders.plans.runs import edges_of, locate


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


class BatchBounds(Bounds):
    """The batches of an epoch, as runs of equal batches: (first slot, rows in each, batches).

    With a key they are numbered in shuffled order.
    """

    def __init__(self, runs: Sequence[Sequence[int]], key: int | None) -> None:
        table = np.array(runs, np.int64).reshape(-1, 3)
        self._first, self._rows, self._edges = table[:, 0], table[:, 1], edges_of(table[:, 2])
        self._key, self._count = key, int(self._edges[-1])

    def at_most(self, batches: int) -> int:
        return min(batches, self._count)

    def slots(self, batches: Array) -> tuple[Array, Array]:
        if self._key is not None:
            batches = permute(batches, self._count, self._key)
        run, within = locate(self._edges, batches)
        return self._first[run] + within * self._rows[run], self._rows[run]


@dataclass(frozen=True)
class EpochPlan:
    """One epoch, the same on every rank."""

    bounds: Bounds
    rows: Callable[[Array], Array]  # slots -> the rows in them
    # Batches' first slots and sizes -> runs of batches that can be built together. The files of
    # each run are open until the next is asked for.
    stretches: Callable[[Array, Array], Iterable[slice]] = lambda starts, sizes: [slice(None)]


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
    return BatchBounds(table.reshape(-1, 3).tolist(), key)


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
    return BatchBounds(runs, key)
