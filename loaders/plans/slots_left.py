"""The slots of a window that are left, after some of its batches have been taken."""

from dataclasses import dataclass

import numpy as np

from loaders.format.columns import Array
from loaders.plans.runs import NEVER, edges_of, locate, overlaps


@dataclass(frozen=True, eq=False)
class SlotsLeft:
    """Runs of slots, numbered anew without the gaps. The last run has no end.

    If the slots 2, 3 and 4 are taken, the numbers 0, 1, 2, 3 stand for the slots 0, 1, 5, 6.
    """

    starts: Array  # [runs] ascending
    edges: Array  # [runs + 1] in the new numbers

    @classmethod
    def everything(cls) -> "SlotsLeft":
        return cls(np.zeros(1, np.int64), np.array([0, NEVER]))

    def slots(self, numbers: Array) -> Array:
        """Return the slot that each of the new numbers stands for."""
        run, within = locate(self.edges, numbers)
        return np.asarray(self.starts[run] + within)

    def below(self, slots: Array) -> Array:
        """Return how many slots are left below each of these."""
        run = (self.starts.searchsorted(slots, "right") - 1).clip(0)
        low, high = self.edges[run], self.edges[run + 1]
        return np.asarray(np.clip(low + slots - self.starts[run], low, high))

    def stretches(self, starts: Array, lengths: Array) -> tuple[Array, Array]:
        """Return stretches of the new numbers as stretches of slots, cut at the gaps."""
        runs, skips, sizes = overlaps(self.edges, starts, lengths)
        return self.starts[runs] + skips, sizes

    def without(self, starts: Array, lengths: Array) -> "SlotsLeft":
        """Return what is left without these stretches of the new numbers. None may overlap."""
        order = np.flatnonzero(lengths)
        order = order[starts[order].argsort()]
        lows = np.concatenate([[0], (starts + lengths)[order]])
        sizes = np.append(starts[order], self.edges[-1]) - lows
        starts, sizes = self.stretches(lows[sizes > 0], sizes[sizes > 0])
        return SlotsLeft(starts, edges_of(sizes))
