"""The plan of a loader whose long rows become several. A slot holds a row and one of its chunks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from loaders.batches.chunks import Chunking
from loaders.format.columns import Array
from loaders.plans.classes import Batching, Classes, plan_classes
from loaders.plans.keys import derive
from loaders.plans.lazy_bounds import RunningBounds, WindowBounds
from loaders.plans.plan import Bounds, EpochPlan
from loaders.plans.runs import edges_of, locate
from loaders.plans.windows import LazyEdges, by_window
from loaders.runtime.window_classes import WindowClasses


@dataclass(frozen=True)
class ChunkPlanner:
    windows: WindowClasses
    chunking: Chunking
    batching: Batching
    epoch: int
    classes_of: Callable[[Array], Classes]  # from a class table

    def plan(self) -> EpochPlan:
        batching, count, own_plan = self.batching, len(self.windows), lru_cache(3)(self._window)
        edges = LazyEdges(count, lambda window: own_plan(window)[0])
        bounds: Bounds
        if batching.by_length:
            bounds = WindowBounds(edges, lambda window: own_plan(window)[1].bounds)
        else:
            assert batching.batch_size
            bounds = RunningBounds(edges, batching.batch_size, batching.drop_last)

        def rows(slots: Array) -> Array:
            runs = by_window(edges.window_of(slots))
            return np.concatenate(
                [own_plan(n)[1].rows(slots[own] - edges.past(0)[n]) for n, own in runs]
            )

        return self.windows.following(EpochPlan(bounds, rows), edges)

    def _window(self, window: int) -> tuple[int, EpochPlan]:
        """Its number of slots, and its plan."""
        table, ordered = self.windows.of(window)
        chunks, full = self.chunking.classes(table), self.chunking.counts(table[:, 1]) - 1
        chunk_edges, firsts = edges_of(chunks[:, -1]), edges_of(table[:, -1])

        def ordered_chunks(ranks: Array) -> Array:
            run, within = locate(chunk_edges, ranks)
            own, is_last = np.divmod(run, 2)
            row, chunk = np.divmod(within, np.where(is_last, 1, full[own]))
            return self.chunking.join(ordered(firsts[own] + row), chunk + is_last * full[own])

        classes = self.classes_of(chunks)
        if not self.batching.by_length:
            classes = replace(classes, major=0 * classes.major)
        batching = replace(self.batching, seed=derive(self.batching.seed, "window", window))
        return int(chunk_edges[-1]), plan_classes(classes, ordered_chunks, batching, self.epoch)
