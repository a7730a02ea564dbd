"""One epoch's way through a segmented split: it maps the window in use, and reads the next."""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from threading import Event, Thread

import numpy as np

from loaders.format.columns import Array
from loaders.format.run_index import RunIndex
from loaders.format.segments import SegmentedRows
from loaders.plans.plan import EpochPlan
from loaders.plans.runs import changes, edges_of
from loaders.plans.windows import Visits, arrange
from loaders.views.parts import ViewParts


class EpochWindows:
    def __init__(
        self, parts: ViewParts, visits: Visits, window_bytes: int, key: int | None
    ) -> None:
        self.parts = parts
        # A reader of its own, so that another loop over the same split does not move it.
        self.rows = SegmentedRows(parts.rows.segments, parts.rows.classes)
        arranged = arrange(parts.groups[visits.parts], parts.sizes[visits.parts], window_bytes, key)
        self.visits = [visits[own] for own in arranged]  # by window
        self.counts = [int(own.counts.sum()) for own in self.visits]
        self._held, self._ahead = range(0), _ReadAhead()
        weakref.finalize(self, self._ahead.stop.set)

    def __len__(self) -> int:
        return len(self.visits)

    def positions(self, window: int) -> Callable[[Array], Array]:
        """From a window's own row numbers, visit by visit, to positions in the view."""
        parts, own = self.parts, self.visits[window]
        index = RunIndex(edges_of(own.counts)[:-1])

        def positions(rows: Array) -> Array:
            visit, within = index.locate(rows)
            return parts.positions(own.parts.take(visit), within)

        return positions

    def following(
        self, plan: EpochPlan, windows_of: Callable[[Array, Array], tuple[Array, Array]]
    ) -> EpochPlan:
        """`windows_of` gives the first and the last window of each batch, from its slots."""

        def stretches(starts: Array, sizes: Array) -> Iterator[slice]:
            first, last = windows_of(starts, sizes)
            for low, high in pairwise(changes(first, last).tolist()):
                self._enter(range(first[low], last[low] + 1))
                yield slice(low, high)

        return replace(plan, stretches=stretches)

    def _enter(self, windows: range) -> None:
        files, ahead = self.rows.segments, self._ahead
        if windows == self._held:
            # Not with a window's first batch, which is to come as soon as it can.
            if windows.stop < len(self) and ahead.window < windows.stop:
                names = self._names(range(windows.stop, windows.stop + 1))
                ahead.window = windows.stop
                Thread(target=files.source.bring, args=[names, ahead.stop], daemon=True).start()
            return
        self.rows.reader.held, self._held = None, range(0)
        unread = range(max(windows.start, ahead.window + 1), windows.stop)
        if unread and not files.source.room:
            files.source.bring(self._names(unread), ahead.stop)
        self.rows.reader.hold(self._segments(windows))
        self._held, ahead.window = windows, max(ahead.window, windows[-1])

    def _segments(self, windows: range) -> Array:
        return np.unique(
            np.concatenate([self.parts.segments[self.visits[n].parts] for n in windows])
        )

    def _names(self, windows: range) -> list[str]:
        return [self.rows.segments.names[number] for number in self._segments(windows)]


class _ReadAhead:
    def __init__(self) -> None:
        self.window = -1  # the last that is read, or being read
        self.stop = Event()
