"""The batches of an epoch whose windows' rows are counted only when it reaches them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from loaders.format.columns import Array
from loaders.plans.plan import Bounds
from loaders.plans.windows import LazyEdges, by_window


@dataclass(frozen=True)
class RunningBounds(Bounds):
    """A batch may run on into the next window, so only the epoch's last is short."""

    edges: LazyEdges  # in slots
    batch_size: int
    drop_last: bool

    def at_most(self, batches: int) -> int:
        slots = int(self.edges.past(min(batches * self.batch_size, 2**62) - 1)[-1])
        full, rest = divmod(slots, self.batch_size)
        return min(batches, full + (rest > 0 and not self.drop_last))

    def slots(self, batches: Array) -> tuple[Array, Array]:
        starts = batches * self.batch_size
        end = self.edges.past(int(starts.max()) + self.batch_size - 1)[-1]
        return starts, np.minimum(end - starts, self.batch_size)


class SeparateBounds(Bounds):
    """Each window has batches of its own. `edges` are in slots."""

    def __init__(self, edges: LazyEdges, windows: int, bounds_of: Callable[[int], Bounds]) -> None:
        self._edges, self._bounds_of = edges, bounds_of
        self._batches = LazyEdges(windows, lambda window: len(bounds_of(window)))

    def at_most(self, batches: int) -> int:
        return min(batches, int(self._batches.past(batches - 1)[-1]))

    def slots(self, batches: Array) -> tuple[Array, Array]:
        starts, sizes = np.empty_like(batches), np.empty_like(batches)
        for window, own in by_window(self._batches.window_of(batches)):
            first = self._batches.past(0)[window]
            starts[own], sizes[own] = self._bounds_of(window).slots(batches[own] - first)
            while len(edges := self._edges.past(0)) <= window:
                self._edges.past(int(edges[-1]))
            starts[own] += edges[window]
        return starts, sizes
