"""Batches of transformed rows: each span is drawn, and any builder takes the draws as its rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from loaders.batches.builder import Arrays, Builder
from loaders.batches.row_columns import RowColumns
from loaders.format.columns import Array, Column, Field, Gathered, ScalarColumn
from loaders.format.schema import PROMPT, SOURCE, TARGET, TEXT
from loaders.plans.keys import keys_for, uniform
from loaders.plans.spans import BatchRows, Spans
from loaders.plans.window_rows import Extent
from loaders.transforms.budget import Budget
from loaders.transforms.chance import rekeyed
from loaders.transforms.transform import Sides

# The uses of a span's key, beside those that the transforms make of it.
_FOR_CHANCE, _FOR_BUILDER = 2000, 3000


@dataclass(frozen=True)
class DrawnRows:
    """How a loader's spans become drawn rows. It holds no data."""

    budget: Budget
    extent: Extent
    group_of: Callable[[Array], Array]  # from stored rows
    builder: Callable[[RowColumns], Builder]
    labels_are_target: bool = False  # a row's labels follow from its target's length alone
    sorts: bool = False  # the builder orders a batch's rows by their lengths

    def __call__(self, data: RowColumns) -> Builder:
        return _DrawingBuilder(self, data)


class _DrawingBuilder:
    def __init__(self, how: DrawnRows, data: RowColumns) -> None:
        self._how, self._data, self._drawing = how, data, how.budget.drawing
        # Labels are counted just before their rows are built, and one draw serves both.
        self._last: tuple[Array, tuple[Builder, BatchRows]] | None = None

    def build(self, rows: BatchRows, sizes: Array) -> list[Arrays]:
        builder, drawn = self._drawn(rows)
        return builder.build(drawn, sizes)

    def blank(self, batch: Arrays) -> None:
        self._how.builder(self._data).blank(batch)

    def label_counts(self, rows: BatchRows) -> Array | None:
        if (lengths := self._known_lengths(rows.spans)) is None:
            builder, drawn = self._drawn(rows)
            return builder.label_counts(drawn)
        blank = _Drawn(Gathered(np.empty(0, np.int32), np.zeros_like(lengths), lengths))
        numbered = replace(rows, spans=Spans.whole(np.arange(len(lengths))))
        data = RowColumns({SOURCE: blank, TARGET: blank}, {}, {})
        return self._how.builder(data).label_counts(numbered)

    def token_counts(self, rows: BatchRows) -> Array:
        builder, drawn = self._drawn(rows)
        return builder.token_counts(drawn)

    def contents(self, rows: BatchRows) -> tuple[Array, Array]:
        if not self._how.sorts:
            return rows.contents()
        builder, drawn = self._drawn(rows)
        return builder.contents(drawn)

    def _known_lengths(self, spans: Spans) -> Array | None:
        """Return each target's length, if that decides the labels and needs no draw."""
        drawing, side = self._drawing, TEXT if self._drawing.denoiser else TARGET
        if not self._how.labels_are_target or any(x.changes(side) for x in drawing.chain.steps):
            return None
        lengths = self._data.ids[side].lengths(spans.rows)
        lengths = np.minimum(lengths - spans.starts, spans.lengths)
        return drawing.lengths(lengths[:, None], self._how.group_of(spans.rows))[:, -1]

    def _drawn(self, rows: BatchRows) -> tuple[Builder, BatchRows]:
        """Return a builder whose rows are the spans' draws, and the spans that name those."""
        spans = rows.spans
        keys = keys_for(keys_for(spans.for_each(rows.keys), spans.rows), spans.starts)
        chances = uniform(rekeyed(keys, _FOR_CHANCE)) if spans.chances is None else spans.chances
        cases = self._drawing.chain.cases(chances)
        names = np.concatenate([keys.view(np.int64), cases, spans.lengths, spans.edges, rows.index])
        if spans.is_erased is not None:
            names = np.append(names, spans.is_erased)
        if (last := self._last) is not None and np.array_equal(last[0], names):
            return last[1]

        draw = self._texts if TEXT in self._data.ids else self._pairs
        sides, starts, lengths = draw(spans, self._how.group_of(spans.rows), keys, cases)
        if PROMPT not in self._data.ids:
            sides.pop(PROMPT, None)
        data = RowColumns(
            {name: _Drawn(ids) for name, ids in sides.items()},
            {name: _Renumbered(column, spans.rows) for name, column in self._data.text.items()},
            _renumbered(self._data.fields, spans.rows),
            stored=spans.rows,
        )
        numbers = np.arange(len(keys))
        # A builder adds each row's number to its key, and a mask must not depend on that.
        row_keys = (rekeyed(keys, _FOR_BUILDER) - numbers.astype(np.uint64))[spans.edges[:-1]]
        drawn_spans = Spans(numbers, starts, lengths, spans.counts, is_erased=spans.is_erased)
        drawn = BatchRows(drawn_spans, rows.index, row_keys)
        self._last = last = names, (self._how.builder(data), drawn)
        return last[1]

    def _pairs(
        self, spans: Spans, groups: Array, keys: Array, cases: Array
    ) -> tuple[Sides, Array, Array]:
        originals = self._drawing.drafting.pairs(self._data.ids, spans.rows, groups, keys)
        extra = self._how.budget.extra(originals.lengths(), groups, cases)
        sides = self._drawing.draw(originals, cases, extra)
        lengths = self._how.extent.used(sides[SOURCE].lengths, sides[TARGET].lengths)
        return sides, np.zeros_like(lengths), lengths

    def _texts(
        self, spans: Spans, groups: Array, keys: Array, cases: Array
    ) -> tuple[Sides, Array, Array]:
        extent, column, is_later = self._how.extent, self._data.ids[TEXT], spans.starts > 0
        stored = column.lengths(spans.rows)
        places = np.minimum(spans.lengths, extent.used(stored) - spans.starts)
        skips = (spans.starts - extent.has_bos).clip(0)
        lengths = np.minimum(places - (extent.has_bos & ~is_later), stored - skips)
        chunks = column.gather(spans.rows, skips, lengths)._replace(lengths=lengths)
        originals = self._drawing.drafting.chunks(chunks, is_later, extent.overlap, groups, keys)
        # A plan takes a chunk for a whole row of as many places.
        planned = places - extent.whole(np.zeros_like(places))
        extra = self._how.budget.extra(planned[:, None], groups, cases)
        sides = self._drawing.draw(originals, cases, extra)
        if TEXT not in sides:
            return sides, np.zeros_like(places), places
        # A later chunk must not start its row, so that gets a first id which is never read.
        values, starts, drawn = sides[TEXT]
        sides[TEXT] = Gathered(values, starts - is_later, drawn + is_later)
        return sides, is_later * (1 + extent.has_bos), places + drawn - lengths


@dataclass(frozen=True)
class _Drawn:
    rows: Gathered

    def lengths(self, rows: Array) -> Array:
        return self.rows.lengths.take(rows)

    def gather(
        self, rows: Array, skips: Array | None = None, most: Array | int | None = None
    ) -> Gathered:
        values, starts, lengths = self.rows
        skipped = 0 if skips is None else skips
        return Gathered(values, starts.take(rows) + skipped, lengths.take(rows) - skipped)


@dataclass(frozen=True)
class _Renumbered:
    column: Column
    stored: Array

    def lengths(self, rows: Array) -> Array:
        return self.column.lengths(self.stored[rows])

    def gather(
        self, rows: Array, skips: Array | None = None, most: Array | int | None = None
    ) -> Gathered:
        return self.column.gather(self.stored[rows], skips, most)


@dataclass(frozen=True)
class _RenumberedScalars(ScalarColumn):
    column: ScalarColumn
    stored: Array

    def take(self, rows: Array) -> tuple[Array, Array]:
        return self.column.take(self.stored[rows])


def _renumbered(fields: Mapping[str, Field], stored: Array) -> dict[str, Field]:
    return {
        name: _RenumberedScalars(x, stored)
        if isinstance(x, ScalarColumn)
        else _Renumbered(x, stored)
        for name, x in fields.items()
    }
