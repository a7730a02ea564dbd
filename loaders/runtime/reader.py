"""The segments that a loader has open: it maps the windows in use, and reads the next ahead."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Event, Lock, Thread

import numpy as np

from loaders.batches.builder import Builder
from loaders.format.columns import Array
from loaders.format.segments import SegmentedRows

_WATCH_SECONDS = 0.05
_NONE = np.empty(0, np.int64)


class Reader:
    """Reads one stored split, for one source or for several small ones.

    Its builder reads through `columns`. Small sources need only their `fixed_segments`. Those are
    None for a source that goes from window to window.
    """

    def __init__(
        self,
        columns: SegmentedRows,
        builder: Builder,
        filler: Builder,
        fixed_segments: Array | None,
    ) -> None:
        self.columns, self.builder, self.fixed_segments = columns, builder, fixed_segments
        self.filler = filler  # builds what takes the place of an excluded row
        self._files, self._in_use = columns.segments, Lock()
        self._segments = self._ahead = self._unread = _NONE
        self._stop_reading = Event()
        self._catching_up: tuple[Thread, Event] | None = None  # what reads the unread ones

    @property
    def has_limited_room(self) -> bool:
        return self._files.source.room is not None

    @contextmanager
    def holding(self, segments: Array) -> Iterator[None]:
        """Keep these segments, which ascend, mapped within the block and for as long as may be."""
        with self._in_use:
            self._enter(segments)
            yield
        self.make_room_if_wanted()

    def read_ahead(self, segments: Array | None) -> None:
        """Read the current window through if it is new, and these segments, which come next."""
        if len(self._unread) and self._catching_up is None:
            stop = Event()
            self._catching_up = self._bring(self._unread, stop), stop
        if segments is not None and not np.array_equal(segments, self._ahead):
            self._stop_reading.set()
            self._ahead, self._stop_reading = segments, Event()
            self._bring(segments, self._stop_reading)

    def make_room_if_wanted(self) -> None:
        """Give up the window if another loop waits for room, unless batches are being built."""
        if self._files.source.is_room_wanted():
            self._let_go()

    def release(self) -> None:
        """A loop has ended. Without a limit on room, its window stays mapped for the next."""
        self._stop_reading.set()
        self._stop_catching_up()
        self._ahead = _NONE
        if self.has_limited_room:
            self._let_go()

    def _let_go(self) -> None:
        if self._in_use.acquire(blocking=False):
            self.columns.reader.held = None
            self._in_use.release()

    def _enter(self, segments: Array) -> None:
        files, reader = self._files, self.columns.reader
        if segments is not self._segments and not np.array_equal(segments, self._segments):
            reader.held = None
            self._stop_catching_up()
            if not self.has_limited_room:
                self._unread = np.setdiff1d(segments, np.append(self._segments, self._ahead))
        self._segments = segments
        # A batch of a sparse view may span more windows than fit. Its rows are then copied.
        if reader.held is None and len(segments) and files.fit(segments):
            reader.hold(segments)

    def _bring(self, segments: Array, stop: Event) -> Thread:
        names = [self._files.names[number] for number in segments]
        thread = Thread(target=self._files.source.bring, args=(names, stop), daemon=True)
        thread.start()
        return thread

    def _stop_catching_up(self) -> None:
        """A window that was not read to its end stays unread, for the next loop."""
        if (reading := self._catching_up) is not None:
            thread, stop = reading
            if not thread.is_alive():
                self._unread = _NONE
            stop.set()
            self._catching_up = None


@contextmanager
def in_use(readers: Sequence[Reader]) -> Iterator[None]:
    """Release the readers after a loop, and until then give their room to any loop that waits.

    An idle worker or rank may well be waiting for that other one. To give the window up after
    every build would cost mapping it anew, and let a read-ahead remove it while it is needed.
    One thread watches for all of a loop's readers.
    """
    stop, readers = Event(), list(dict.fromkeys(readers))
    if limited := [reader for reader in readers if reader.has_limited_room]:
        Thread(target=_watch, args=[limited, stop], daemon=True).start()
    try:
        yield
    finally:
        stop.set()
        for reader in readers:
            reader.release()


def _watch(readers: Sequence[Reader], stop: Event) -> None:
    by_stage: dict[int, list[Reader]] = {}
    for reader in readers:
        by_stage.setdefault(id(reader.columns.segments.source), []).append(reader)
    while not stop.wait(_WATCH_SECONDS):
        for sharing in by_stage.values():
            if sharing[0].columns.segments.source.is_room_wanted():
                for reader in sharing:
                    reader.make_room_if_wanted()
