"""The layout whose rows are unbroken pieces of one document: `WindowLoader`'s windows."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import Keys, below, keys_for
from loaders.plans.layout import Arrangement, Layout
from loaders.plans.slots_left import SlotsLeft
from loaders.plans.spans import Spans
from loaders.plans.stream import StreamArrangement
from loaders.plans.window_rows import WindowRows


@dataclass(frozen=True, kw_only=True, eq=False)
class Excerpts(Layout):
    """In the stream, an excerpt measures `step`.

    A document measures the excerpts that fit in it. If all documents are to give equally many,
    each measures `share` instead, and its excerpts start at random places.
    """

    width: int  # an excerpt's tokens
    stride: int  # from the start of one to that of the next
    pads: bool  # what fills no excerpt gets a short one
    train: bool
    share: int | None = None
    draws: str = "windows"

    def arrange(self, rows: WindowRows, slots_left: SlotsLeft | None) -> Arrangement:
        # What a change found left is the excerpts that had been drawn, so none is drawn again.
        return _Excerpts(self, rows, None if rows.is_rest else self.share)

    @property
    def in_order(self) -> bool:
        return not self.shuffle

    def given_of(self, table: Array) -> tuple[Array, Array]:
        lengths = table[:, 1]
        excerpts, labels = _measure(self, self.share, lengths) / self.step, self.labels(lengths)
        given = excerpts * (self.width - 1)
        if self.pads:  # a document's last excerpt is short
            given = given * labels / (self.counts(lengths) * self.stride).clip(1)
        return given / labels.clip(1), given + excerpts

    def labels(self, lengths: Array) -> Array:
        """Return the tokens that each document has to predict, which its first is not."""
        return (self.extent.used(lengths) - 1).clip(0)

    def room(self, lengths: Array) -> Array:
        """Return the last start of a full excerpt in each document. It is negative if none fits."""
        return self.extent.used(lengths) - self.width

    def counts(self, lengths: Array) -> Array:
        """Return the excerpts that fit in each document."""
        if self.pads:
            return np.asarray(-(-self.labels(lengths) // self.stride))
        return np.asarray(np.maximum(self.room(lengths) // self.stride + 1, 0))

    def left_out(self, table: Array) -> int:
        """Return the tokens to predict that are in no excerpt of a class table's documents."""
        lengths, documents = table[:, 1], table[:, -1]
        return max(int((self.labels(lengths) - self.counts(lengths) * self.stride) @ documents), 0)

    def sampled_by_document(self, table: Array) -> tuple[int, int]:
        """Return `step` and `share` for as many excerpts as fit in a class table's documents."""
        counts = self.counts(table[:, 1])
        excerpts, documents = int(counts @ table[:, -1]), max(int(table[counts > 0, -1].sum()), 1)
        step = min(documents, 1 << 20)  # which keeps the stream's length within 64 bits
        return step, -(-excerpts * step // documents)


def _measure(layout: Excerpts, share: int | None, lengths: Array) -> Array:
    counts = layout.counts(lengths)
    return counts * layout.step if share is None else (counts > 0) * share


class _Excerpts(StreamArrangement):
    _layout: Excerpts

    def __init__(self, layout: Excerpts, rows: WindowRows, share: int | None) -> None:
        super().__init__(layout, rows, partial(_measure, layout, share))
        self._starts_anywhere = share is not None

    @cached_property
    def length(self) -> int:
        table = self.rows.table
        return int(self._measure(table[:, 1]) @ table[:, -1])

    @property
    def tokens(self) -> int:
        table = self.rows.table
        return int(self._layout.labels(table[:, 1]) @ table[:, -1])

    @property
    def left_out(self) -> int:
        return self._layout.left_out(self.rows.table)

    def spans(self, slots: Array, keys: Keys, start: int) -> tuple[Spans, Array]:
        layout, numbers = self._layout, self.numbers(slots, keys, start)
        pieces = self.stream(keys).pieces(numbers * layout.step - start, 1)
        (lengths,) = self.rows.sides(pieces.rows)
        room = layout.room(lengths)
        key = keys.of("starts") if layout.train else keys.lasting("starts")
        if self._starts_anywhere:
            starts = below(keys_for(key, numbers), room.clip(0) + 1)
        else:
            starts = pieces.starts // layout.step * layout.stride
            if layout.train and layout.shuffle and not layout.pads:
                # A document's excerpts move together over the tokens that they leave out.
                draws = keys_for(key, ~self.rows.stored(pieces.rows))
                starts += below(draws, room % layout.stride + 1)
        sizes = np.minimum(layout.extent.used(lengths) - starts, layout.width)
        return Spans(pieces.rows, starts, sizes), numbers

    def spans_left(self, units: Array, skip: int, keys: Keys, start: int) -> Spans:
        """An excerpt has to give what comes up to the first token of the next."""
        spans, _ = self.spans(units, keys, start)
        return Spans(spans.rows, spans.starts, np.minimum(spans.lengths, self._layout.stride + 1))
