"""What the loaders share that cut documents into rows of one length."""

from abc import abstractmethod
from typing import Self

import numpy as np

from loaders.batches.row_columns import RowColumns
from loaders.format.columns import Array
from loaders.plans.kept import Kept
from loaders.plans.kept_stream import KeptStream
from loaders.plans.keys import derive
from loaders.plans.plan import EpochPlan
from loaders.plans.stream import DocumentStream, Stream
from loaders.plans.windowed_stream import WindowedStream
from loaders.plans.windows import LazyEdges
from loaders.runtime.batcher import SourceRole
from loaders.runtime.loader import Loader
from loaders.views.parts import ViewParts


class DocumentLoader(Loader):
    _has_fixed_shape = True
    _batch_size: int
    _rows: int  # in an epoch
    _stream_length: int  # of a stream of tokens

    @abstractmethod
    def _measure(self, *sides: Array) -> Array:
        """How much of the stream documents take, from their lengths on each side."""

    def _part_measure(self, parts: ViewParts, part: int) -> int:
        table, _ = parts.classified(part)
        return int(self._measure(*table[:, 1:-1].T) @ table[:, -1])

    def _serving(self, role: SourceRole) -> Self:
        own = super()._serving(role)
        own._batch_size = 1
        return own

    def _kept_length(self) -> int:
        kept = self._places or Kept.everything()
        return int(kept.below(np.array([self._stream_length]))[0])

    def _stream(
        self, epoch: int, unit: int, reach: int
    ) -> tuple[EpochPlan, DocumentStream, RowColumns]:
        """A row starts every `unit` places, and reads the documents of `reach` places."""
        key = derive(self._seed, epoch, "documents") if self._shuffle else None
        windows = self._windows(epoch, in_order=not self._shuffle)
        columns, kept = self._columns(windows), self._places

        def measure(documents: Array) -> Array:
            stored = columns.stored(documents)
            return self._measure(*(columns.ids[x].lengths(stored) for x in self._split.columns))

        def planned(whole: Stream | WindowedStream) -> tuple[EpochPlan, DocumentStream]:
            if kept is None:
                return whole.plan(self._rows, unit, self._batch_size, self._drop_last), whole
            rest, rows = KeptStream(whole, kept, key), self._kept_length() // unit
            return rest.plan(rows, unit, self._batch_size, self._drop_last), rest

        if windows is None:
            return *planned(Stream(len(self._split), measure, key)), columns

        def stream_of(window: int) -> Stream:
            own = None if key is None else derive(key, "window", window)
            return Stream(windows.counts[window], measure, own, windows.positions(window))

        def size_of(window: int) -> int:
            return sum(self._part_measure(windows.parts, n) for n in windows.visits[window].parts)

        edges = LazyEdges(len(windows), size_of)

        def windows_of(starts: Array, sizes: Array) -> tuple[Array, Array]:
            first, last = starts * unit, (starts + sizes - 1) * unit + reach - 1
            if kept is not None:
                first, last = kept.places(first), kept.places(last)
            return edges.window_of(first), edges.window_of(last)

        plan, stream = planned(WindowedStream(edges, stream_of))
        return windows.following(plan, windows_of), stream, columns
