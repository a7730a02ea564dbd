"""Batches of windows: unbroken pieces of one document, in blocks that overlap by a token."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from loaders.batches.builder import NO_LOSS, Arrays, as_batches
from loaders.batches.fields import by_row
from loaders.batches.padding import Framing, Grid, per_batch
from loaders.batches.row_columns import RowColumns
from loaders.batches.separators import Separators
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.plans.keys import keys_for
from loaders.plans.spans import BatchRows

_PADDING = 2**32 - 1  # no id, so it marks padding while separators are put in


@dataclass(frozen=True)
class WindowLayout:
    seq_len: int
    blocks: int
    separators: Separators | None
    pads: bool  # what fills no window gets a padded one

    @property
    def width(self) -> int:
        """A window's tokens, the last block's label included."""
        return self.blocks * self.seq_len + 1

    @property
    def stride(self) -> int:
        """Separators push text out of a window, so with them the next one starts sooner."""
        share = 1 if self.separators is None else self.separators.text_share(self.seq_len)
        return max(1, int((self.width - 1) * share))


@dataclass(frozen=True)
class WindowBuilder:
    layout: WindowLayout
    pad: int
    data: RowColumns

    def build(self, rows: BatchRows, sizes: Array) -> list[Arrays]:
        layout, spans, stored = self.layout, rows.spans, rows.spans.rows
        values, starts, _ = self.data.ids[TEXT].gather(stored, spans.starts, layout.width)
        if layout.pads:
            grid = Grid(spans.lengths, np.array([len(rows)]), layout.width)
            (windows,) = grid.matrices(grid.fill(values, starts, Framing(None, None, self.pad)))
        else:
            windows = sliding_window_view(values, layout.width)[starts]  # [rows, width]
        if layout.separators is not None:
            windows = layout.separators.insert(windows, _keys(rows), layout.seq_len)
        columns = {}
        if layout.pads:
            is_padding = np.arange(layout.width) > self.label_counts(rows)[:, None]
            windows = np.where(is_padding, self.pad, windows.astype(np.int32))
            labels = np.where(is_padding, NO_LOSS, windows)[:, 1:]
            columns["labels"] = per_batch(labels.reshape(len(rows), layout.blocks, -1), sizes)
        # [rows, blocks, seq_len + 1]
        tokens = sliding_window_view(windows, layout.seq_len + 1, axis=1)[:, :: layout.seq_len]
        columns = {"tokens": per_batch(tokens, sizes), **columns}
        columns["index"] = per_batch(rows.index, sizes)
        return as_batches(columns | by_row(self.data.fields, stored, sizes))

    def blank(self, batch: Arrays) -> None:
        batch["tokens"] = np.full(batch["tokens"].shape, self.pad)
        if self.layout.pads:
            batch["labels"] = np.full(batch["labels"].shape, NO_LOSS)

    def label_counts(self, rows: BatchRows) -> Array:
        layout = self.layout
        if not layout.pads:
            return np.full(len(rows), layout.width - 1)
        lengths = rows.spans.lengths
        if layout.separators is not None:  # a window then ends where its padding has moved to
            marks = np.where(np.arange(layout.width) < lengths[:, None], 0, _PADDING)
            marks = layout.separators.insert(marks, _keys(rows), layout.seq_len)
            lengths = np.logical_and.accumulate(marks != _PADDING, axis=1).sum(axis=1)
        return lengths - 1

    def token_counts(self, rows: BatchRows) -> Array:
        return self.label_counts(rows) + 1

    def contents(self, rows: BatchRows) -> tuple[Array, Array]:
        return rows.contents()


def _keys(rows: BatchRows) -> Array:
    return keys_for(rows.keys, rows.index)
