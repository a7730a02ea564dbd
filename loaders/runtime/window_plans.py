"""The plan of a loader of a split's own rows, over a segmented split: each window's, in turn."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from loaders.format.columns import Array
from loaders.format.run_index import RunIndex
from loaders.plans.classes import Batching, Classes, Draws, plan_classes
from loaders.plans.keys import derive, keys_for
from loaders.plans.lazy_bounds import WindowBounds
from loaders.plans.plan import Bounds, EpochPlan, cut_by_rows
from loaders.plans.runs import edges_of, expand, locate
from loaders.plans.sampling import drawn_by_class
from loaders.plans.windows import LazyEdges, by_window
from loaders.runtime.windows import EpochWindows


@dataclass(frozen=True)
class WindowPlanner:
    windows: EpochWindows
    batching: Batching
    epoch: int
    pools: Array  # by group
    classes_of: Callable[[Array], Classes]  # from a class table

    def plan(self) -> EpochPlan:
        counts, batching = self.windows.counts, self.batching
        plan_of, edges = lru_cache(3)(self._window_plan), edges_of(np.array(counts, np.int64))
        bounds: Bounds
        if batching.by_length or len(np.unique(self.pools[self.windows.parts.groups])) > 1:
            slots = LazyEdges(len(counts), counts.__getitem__)
            bounds = WindowBounds(slots, lambda window: plan_of(window).bounds)
        else:  # a batch may run on into the next window, so only the epoch's last is short
            assert batching.batch_size
            bounds = cut_by_rows(edges[-1:], batching.batch_size, batching.drop_last, None)

        def rows(slots: Array) -> Array:
            windows, within = locate(edges, slots)
            return np.concatenate([plan_of(n).rows(within[own]) for n, own in by_window(windows)])

        return self.following(EpochPlan(bounds, rows))

    def following(self, plan: EpochPlan) -> EpochPlan:
        edges = edges_of(np.array(self.windows.counts, np.int64))
        return self.windows.following(
            plan,
            lambda starts, sizes: (locate(edges, starts)[0], locate(edges, starts + sizes - 1)[0]),
        )

    def _window_plan(self, window: int) -> EpochPlan:
        """Each visit stands for a group, so that its rows stay apart in the class table."""
        parts, visits = self.windows.parts, self.windows.visits[window]
        rows, groups = parts.counts[visits.parts], parts.groups[visits.parts]
        own_orders: dict[int, Array] = {}
        if self.batching.by_length:
            tables = parts.tables(visits.parts)
            for visit in np.flatnonzero(~parts.is_whole[visits.parts]).tolist():
                _, order = parts.classified(visits.parts[visit])
                assert order is not None
                own_orders[visit] = order
            sizes = np.array([len(table) for table in tables])
            classes = self.classes_of(np.concatenate(tables))
        else:
            sizes = np.ones_like(rows)
            classes = Classes(groups, rows, self.pools[groups], 0 * rows, 0 * rows)
        classes = replace(classes, groups=np.arange(len(rows)).repeat(sizes))
        draws = None
        if visits.drawn is not None:
            counts = np.split(classes.counts, sizes.cumsum()[:-1])
            before, after = (
                np.concatenate(list(map(drawn_by_class, counts, drawn.tolist())))
                for drawn in (visits.drawn, visits.drawn + visits.counts)
            )
            keys = keys_for(derive(self.batching.seed, "turns"), visits.parts).repeat(sizes)
            draws = Draws(before, after - before, keys_for(keys, expand(0 * sizes, sizes)))
        batching = replace(self.batching, seed=derive(self.batching.seed, "window", window))
        return plan_classes(
            classes, self._ordered(visits.parts, own_orders), batching, self.epoch, draws
        )

    def _ordered(self, own: Array, orders: dict[int, Array]) -> Callable[[Array], Array]:
        """As Split.ordered, for these parts end to end. `orders` are of the partial ones."""
        parts, rows, by_length = self.windows.parts, self.windows.rows, self.batching.by_length
        index = RunIndex(edges_of(parts.counts[own])[:-1])
        firsts = rows.segments.edges[parts.segments[own]]
        listed = np.concatenate([np.empty(0, np.int64), *orders.values()])
        starts = edges_of(parts.counts[own] * ~parts.is_whole[own])

        def ordered(ranks: Array) -> Array:
            visit, within = index.locate(ranks)
            if by_length and not orders:
                within = rows.order[firsts.take(visit) + within]
            elif by_length:
                whole = parts.is_whole[own][visit]
                within[whole] = rows.order[(firsts[visit] + within)[whole]]
                within[~whole] = listed[(starts[visit] + within)[~whole]]
            return parts.positions(own.take(visit), within)

        return ordered
