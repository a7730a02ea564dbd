"""One epoch's way through a segmented split: it maps the window in use, and reads the next."""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from threading import Event, Lock, Thread

import numpy as np

from loaders.format.columns import Array
from loaders.format.run_index import RunIndex
from loaders.format.segments import SegmentedRows
from loaders.plans.plan import EpochPlan
from loaders.plans.runs import changes, edges_of
from loaders.plans.windows import Visits, arrange
from loaders.views.parts import ViewParts

_WATCH_SECONDS = 0.05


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
        self._entered, self._ahead = range(0), _ReadAhead()
        self._building, self._watcher = Lock(), _Watcher(self)
        weakref.finalize(self, self._ahead.end)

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
            with self._building:
                for low, high in pairwise(changes(first, last).tolist()):
                    self._enter(range(first[low], last[low] + 1))
                    yield slice(low, high)
            if self.rows.segments.source.is_room_wanted():
                self.make_room()

        return replace(plan, stretches=stretches)

    def make_room(self) -> None:
        """Give up the window unless batches are being built. The next ones map it again."""
        if self._building.acquire(blocking=False):
            self.rows.reader.held = None
            self._building.release()

    def _enter(self, windows: range) -> None:
        files, reader, ahead = self.rows.segments, self.rows.reader, self._ahead
        is_new = windows != self._entered
        if is_new:
            reader.held = None
            if windows.start > ahead.window:
                ahead.end()
            unread = range(max(windows.start, ahead.window + 1), windows.stop)
            if unread and not files.source.room:
                files.source.bring(self._names(unread), Event())
            self._entered, ahead.window = windows, max(ahead.window, windows[-1])
        # A batch of a sparse view may span more windows than fit. The reader then copies its rows.
        if reader.held is None and files.fit(segments := self._segments(windows)):
            reader.hold(segments)
            if files.source.room:
                self._watcher.begin()
        # Not with a window's first batch, which is to come as soon as it can.
        if not is_new and ahead.window < windows.stop < len(self):
            names = self._names(range(windows.stop, windows.stop + 1))
            ahead.window, ahead.stop = windows.stop, Event()
            Thread(target=files.source.bring, args=[names, ahead.stop], daemon=True).start()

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

    def end(self) -> None:
        self.stop.set()


class _Watcher:
    """Takes an idle loop's window from it when another waits for room in the stage.

    An idle worker or rank may well be waiting for that other one. To give the window up after
    every build would cost mapping it anew, and let a read-ahead remove it while it is needed.
    """

    def __init__(self, windows: EpochWindows) -> None:
        self._make_room, self._has_begun = weakref.WeakMethod(windows.make_room), False
        self._is_wanted, self._stop = windows.rows.segments.source.is_room_wanted, Event()
        weakref.finalize(windows, self._stop.set)

    def begin(self) -> None:
        """In the process that builds, as a fork leaves threads behind."""
        if not self._has_begun:
            self._has_begun = True
            Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while not self._stop.wait(_WATCH_SECONDS):
            if self._is_wanted():
                (self._make_room() or (lambda: None))()
