"""The batches of an epoch whose windows' rows are counted only when it reaches them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from loaders.format.columns import Array
from loaders.plans.plan import BatchBounds, Below, Bounds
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

    def taken(self, batches: int) -> tuple[Array, Array]:
        return np.array([0]), np.array([batches * self.batch_size])

    def only(self, below: Below) -> Bounds:
        return replace(self, edges=_only(self.edges, below))


class WindowBounds(Bounds):
    """Each window has batches of its own. `edges` are in slots."""

    def __init__(self, edges: LazyEdges, bounds_of: Callable[[int], Bounds]) -> None:
        self._edges, self._bounds_of = edges, bounds_of
        self._batches = LazyEdges(len(edges), lambda window: len(bounds_of(window)))

    def at_most(self, batches: int) -> int:
        return min(batches, int(self._batches.past(batches - 1)[-1]))

    def slots(self, batches: Array) -> tuple[Array, Array]:
        starts, sizes = np.empty_like(batches), np.empty_like(batches)
        for window, own in by_window(self._batches.window_of(batches)):
            first = self._batches.start(window)
            starts[own], sizes[own] = self._bounds_of(window).slots(batches[own] - first)
            starts[own] += self._edges.start(window)
        return starts, sizes

    def taken(self, batches: int) -> tuple[Array, Array]:
        if not batches:
            return np.array([0]), np.array([0])
        window = int(self._batches.window_of(np.array([batches - 1]))[0])
        starts, sizes = self._bounds_of(window).taken(batches - self._batches.start(window))
        first = self._edges.start(window)
        return np.append(0, first + starts), np.append(first, sizes)

    def only(self, below: Below) -> Bounds:
        edges = _only(self._edges, below)

        def bounds_of(window: int) -> Bounds:
            first, kept_first = self._edges.start(window), edges.start(window)
            if edges.start(window + 1) == kept_first:
                return BatchBounds([], None)
            return self._bounds_of(window).only(lambda own: below(first + own) - kept_first)

        return WindowBounds(edges, lru_cache(3)(bounds_of))

    def evenly(self) -> Bounds:
        return WindowBounds(self._edges, lambda window: self._bounds_of(window).evenly())


def _only(edges: LazyEdges, below: Below) -> LazyEdges:
    def size_of(window: int) -> int:
        low, high = below(np.array([edges.start(window), edges.start(window + 1)]))
        return int(high - low)

    return LazyEdges(len(edges), size_of)
