"""What the loaders share that cut documents into rows of one length."""

from abc import abstractmethod

import numpy as np

from loaders.batches.row_columns import RowColumns
from loaders.format.columns import Array
from loaders.plans.keys import derive
from loaders.plans.plan import EpochPlan
from loaders.plans.stream import DocumentStream, Stream
from loaders.plans.windowed_stream import WindowedStream
from loaders.plans.windows import LazyEdges
from loaders.runtime.loader import Loader
from loaders.views.parts import ViewParts


class DocumentLoader(Loader):
    _batch_size: int
    _rows: int  # in an epoch

    @abstractmethod
    def _measure(self, *sides: Array) -> Array:
        """How much of the stream documents take, from their lengths on each side."""

    def _part_measure(self, parts: ViewParts, part: int) -> int:
        table, _ = parts.classified(part)
        return int(self._measure(*table[:, 1:-1].T) @ table[:, -1])

    def _stream(
        self, epoch: int, unit: int, reach: int
    ) -> tuple[EpochPlan, DocumentStream, RowColumns]:
        """A row starts every `unit` places, and reads the documents of `reach` places."""
        key = derive(self._seed, epoch, "documents") if self._shuffle else None
        windows = self._windows(epoch, in_order=not self._shuffle)
        columns = self._columns(windows)

        def measure(documents: Array) -> Array:
            stored = columns.stored(documents)
            return self._measure(*(columns.ids[x].lengths(stored) for x in self._split.columns))

        if windows is None:
            stream = Stream(len(self._split), measure, key)
            return stream.plan(self._rows, unit, self._batch_size, self._drop_last), stream, columns

        def stream_of(window: int) -> Stream:
            own = None if key is None else derive(key, "window", window)
            return Stream(windows.counts[window], measure, own, windows.positions(window))

        def size_of(window: int) -> int:
            return sum(self._part_measure(windows.parts, n) for n in windows.visits[window].parts)

        edges = LazyEdges(len(windows), size_of)

        def windows_of(starts: Array, sizes: Array) -> tuple[Array, Array]:
            last = (starts + sizes - 1) * unit + reach - 1
            return edges.window_of(starts * unit), edges.window_of(np.asarray(last))

        whole = WindowedStream(edges, stream_of)
        plan = whole.plan(self._rows, unit, self._batch_size, self._drop_last)
        return windows.following(plan, windows_of), whole, columns
