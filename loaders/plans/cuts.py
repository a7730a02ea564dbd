"""The cutting of a line of slots into batches. A batch is two integers until its rows are asked."""

from collections.abc import Sequence

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import below, keys_for
from loaders.plans.runs import edges_of, locate


class Cuts:
    """Batches, as runs of equal ones: (first slot, rows in each, batches)."""

    def __init__(self, runs: Sequence[Sequence[int]] | Array) -> None:
        table = np.array(runs, np.int64).reshape(-1, 3)
        self._first, self._rows, self._edges = table[:, 0], table[:, 1], edges_of(table[:, 2])
        self.batches, self.size = int(self._edges[-1]), int(table[:, 1] @ table[:, 2])

    def slots(self, batches: Array) -> tuple[Array, Array]:
        """Return each batch's first slot, and its number of rows."""
        run, within = locate(self._edges, batches)
        return self._first[run] + within * self._rows[run], self._rows[run]


def cut_by_rows(pools: Array, batch_size: int, drop_last: bool, key: int | None) -> Cuts:
    """Return batches of `batch_size` that never cross pools. `pools` counts the slots of each.

    With a key, a pool's short batch lies at a keyed slot. In a pool sorted by length that moves
    the cuts each epoch, and `drop_last` does not always drop the shortest rows.
    """
    full, rest = np.divmod(pools, batch_size)
    before = full if key is None else below(keys_for(key, np.arange(len(pools))), full + 1)
    first = edges_of(pools)[:-1]
    short = first + before * batch_size
    size = np.full_like(pools, batch_size)
    runs = [first, size, before, short, rest, (rest > 0) & (not drop_last)]
    return Cuts(np.column_stack([*runs, short + rest, size, full - before]))


def cut_by_tokens(
    pools: Array, widths: Array, counts: Array, max_tokens: int, max_rows: int | None
) -> Cuts:
    """Return batches of at most `max_tokens` over runs of slots, by pool and falling width.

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
    return Cuts(runs)
