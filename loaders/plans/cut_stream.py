"""The layout that joins documents, and cuts them into full rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import Keys
from loaders.plans.layout import Arrangement, Layout
from loaders.plans.runs import edges_of
from loaders.plans.slots_left import SlotsLeft
from loaders.plans.spans import Spans
from loaders.plans.stream import StreamArrangement
from loaders.plans.window_rows import WindowRows


@dataclass(frozen=True, kw_only=True, eq=False)
class CutStream(Layout):
    """Both `step` and `reach` are the length of a row."""

    added: int | None  # the places that a row has beyond its ids, if it has only one side

    def arrange(self, rows: WindowRows, slots_left: SlotsLeft | None) -> Arrangement:
        return _Cut(self, rows)

    @property
    def in_order(self) -> bool:
        return not self.shuffle


class _Cut(StreamArrangement):
    def __init__(self, layout: CutStream, rows: WindowRows) -> None:
        super().__init__(layout, rows, layout.extent.whole)
        self._added = layout.added

    @cached_property
    def length(self) -> int:
        if self._added is not None:
            return self.rows.text_tokens() + self._added * self.rows.count
        table = self.rows.table
        return int(self._measure(*table[:, 1:-1].T) @ table[:, -1])

    @property
    def tokens(self) -> int:
        return self.length

    def spans(self, slots: Array, keys: Keys, start: int) -> tuple[Spans, Array]:
        numbers = self.numbers(slots, keys, start)
        lows = numbers * self._layout.step - start
        lengths = np.minimum(self._layout.reach, self.length - lows)
        pieces = self.stream(keys).pieces(lows, lengths)
        counts = np.diff(edges_of(pieces.lengths).searchsorted(edges_of(lengths)))
        return Spans(pieces.rows, pieces.starts, pieces.lengths, counts), numbers

    def head(self, length: int, keys: Keys) -> Spans:
        return self.stream(keys).pieces(np.zeros(1, np.int64), min(length, self.length))
