"""Batches of source and target as the encoder-decoder models of `transformers` take them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loaders.batches.builder import NO_LOSS, Arrays, as_batches
from loaders.batches.fields import by_row
from loaders.batches.padding import Framing, Grid, cut_to, per_batch
from loaders.batches.pair import by_falling_source, pair_contents, references
from loaders.batches.row_columns import RowColumns
from loaders.format.columns import Array
from loaders.format.schema import SOURCE, TARGET
from loaders.plans.spans import BatchRows
from loaders.text.framing import IdsAround


@dataclass(frozen=True)
class Seq2SeqLayout:
    """How stored rows become a batch. It holds no data, so a collate function can carry it."""

    around: dict[str, IdsAround]  # by side
    pad: int
    max_len: int | None
    falling_source: bool
    multiple: int  # of a batch's widths

    def whole_length(self, side: str, stored: Array) -> Array:
        return stored + sum(map(len, self.around[side]))

    def length(self, side: str, stored: Array) -> Array:
        return cut_to(self.whole_length(side, stored), self.max_len)

    def whole_width(self, source: Array, target: Array) -> Array:
        """Return the longer side's length before any cut, from stored lengths."""
        widths: Array = np.maximum(
            self.whole_length(SOURCE, source), self.whole_length(TARGET, target)
        )
        return widths

    def lengths(self, source: Array, target: Array) -> tuple[Array, Array]:
        """Return the lengths that sides of these stored lengths have in a batch."""
        return self.length(SOURCE, source), self.length(TARGET, target)


@dataclass(frozen=True)
class Seq2SeqBuilder:
    layout: Seq2SeqLayout
    data: RowColumns
    with_reference: bool = False

    def build(self, rows: BatchRows, sizes: Array) -> list[Arrays]:
        if self.layout.falling_source:
            rows = rows[by_falling_source(self.data, rows, sizes)]
        stored = rows.spans.rows
        (source, ids), (target, labels) = (self._side(x, stored, sizes) for x in (SOURCE, TARGET))
        labels = labels.astype(np.int32)
        labels[target.padding] = NO_LOSS
        columns: dict[str, list[Any]] = {
            "input_ids": source.matrices(ids),
            "attention_mask": source.matrices(source.attention()),
            "labels": target.matrices(labels),
            "index": per_batch(rows.index, sizes),
        }
        if self.with_reference:
            columns["reference"] = references(self.data, stored, sizes)
        return as_batches(columns | by_row(self.data.fields, stored, sizes))

    def blank(self, batch: Arrays) -> None:
        batch["labels"][:] = NO_LOSS
        # mBART cannot make these from labels that are all ignored.
        batch["decoder_input_ids"] = np.full(batch["labels"].shape, self.layout.pad)

    def label_counts(self, rows: BatchRows) -> Array:
        return self.layout.length(TARGET, self.data.ids[TARGET].lengths(rows.spans.rows))

    def token_counts(self, rows: BatchRows) -> Array:
        sources = self.layout.length(SOURCE, self.data.ids[SOURCE].lengths(rows.spans.rows))
        return np.asarray(sources + self.label_counts(rows))

    def contents(self, rows: BatchRows) -> tuple[Array, Array]:
        return pair_contents(self.data, rows, self.layout.falling_source)

    def _side(self, side: str, stored: Array, sizes: Array) -> tuple[Grid, Array]:
        layout, (before, after) = self.layout, self.layout.around[side]
        values, starts, bare = self.data.ids[side].gather(stored, most=layout.max_len)
        grid = Grid(layout.length(side, bare), sizes, multiple=layout.multiple)
        framing, largest = Framing(None, None, layout.pad), max((0, *before, *after))
        flat = grid.fill(values, starts - len(before), framing, largest)
        for place, id in enumerate(before):
            flat[grid.starts + place] = id
        ends = grid.starts + grid.lengths
        if side == TARGET:  # an end token would teach the model to stop where a target was cut
            ends = ends[grid.lengths == layout.whole_length(side, bare)]
        for place, id in enumerate(after, -len(after)):
            flat[ends + place] = id
        return grid, flat
