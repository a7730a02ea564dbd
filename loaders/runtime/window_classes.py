"""An epoch's rows by class, window by window. A split in one piece is one window."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from loaders.format.columns import Array
from loaders.plans.plan import EpochPlan
from loaders.plans.runs import edges_of, locate
from loaders.plans.windows import LazyEdges
from loaders.runtime.usable_rows import UsableRows
from loaders.runtime.windows import EpochWindows


@dataclass(frozen=True)
class WindowClasses:
    usable: UsableRows
    windows: EpochWindows | None

    def __len__(self) -> int:
        return 1 if self.windows is None else len(self.windows)

    def of(self, window: int) -> tuple[Array, Callable[[Array], Array]]:
        """As Split.classes and Split.ordered, but that a class may come once for each segment."""
        view, in_split = self.usable.view, self.usable.in_split
        if self.windows is None:
            return view.classes, lambda ranks: in_split(view.ordered(ranks))
        parts, rows, own = self.windows.parts, self.windows.rows, self.windows.visits[window].parts
        tables, orders = zip(*map(parts.classified, own), strict=True)
        listed = np.concatenate([np.empty(0, np.int64), *(x for x in orders if x is not None)])
        edges, is_whole = edges_of(parts.counts[own]), parts.is_whole[own]
        in_listed = edges_of(parts.counts[own] * ~is_whole)[:-1]
        firsts = np.where(is_whole, rows.segments.edges[parts.segments[own]], in_listed)

        def ordered(ranks: Array) -> Array:
            visit, within = locate(edges, ranks)
            at, whole = firsts[visit] + within, is_whole[visit]
            if whole.any():
                within[whole] = rows.order[at[whole]]
            within[~whole] = listed[at[~whole]]
            return in_split(parts.positions(own[visit], within))

        return np.concatenate(tables), ordered

    def following(self, plan: EpochPlan, edges: LazyEdges) -> EpochPlan:
        """`edges` say at which slot each window starts."""
        if self.windows is None:
            return plan
        return self.windows.following(
            plan,
            lambda starts, sizes: (edges.window_of(starts), edges.window_of(starts + sizes - 1)),
        )
