"""Batches of windows: unbroken pieces of one document, in blocks that overlap by a token."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from loaders.batches.builder import NO_LOSS, Arrays, as_batches
from loaders.batches.fields import by_row
from loaders.batches.padding import Framing, Grid, cut_to, per_batch
from loaders.batches.row_columns import RowColumns
from loaders.batches.separators import Separators
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.plans.keys import below, keys_for
from loaders.plans.stream import DocumentStream

_PADDING = 2**32 - 1  # no id, so it marks padding while separators are put in


@dataclass(frozen=True)
class WindowLayout:
    seq_len: int
    blocks: int
    max_blocks: int | None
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

    def used(self, lengths: Array) -> Array:
        """Return the documents' lengths within `max_blocks`."""
        if self.max_blocks is None:
            return lengths
        return np.minimum(lengths, self.max_blocks * self.seq_len + 1)

    def labels(self, lengths: Array) -> Array:
        """Return the tokens that each document has to predict, which its first is not."""
        return (self.used(lengths) - 1).clip(0)

    def room(self, lengths: Array) -> Array:
        """The last place where a full window can start in each document; negative if none can."""
        return self.used(lengths) - self.width

    def windows(self, lengths: Array) -> Array:
        if self.pads:
            return np.asarray(-(-self.labels(lengths) // self.stride))
        counts: Array = np.maximum(self.room(lengths) // self.stride + 1, 0)
        return counts


@dataclass(frozen=True)
class WindowBuilder:
    layout: WindowLayout
    data: RowColumns
    pad: int
    stream: DocumentStream
    unit: int  # a row's length in the stream
    anywhere: bool  # a window starts at any place, and not at its turn along the document
    shifted: bool  # a document's windows move together over the tokens that they leave out
    key: int

    def build(self, rows: Array, sizes: Array) -> list[Arrays]:
        layout, text, keys = self.layout, self.data.ids[TEXT], keys_for(self.key, rows)
        positions, skips, _, totals = self.stretches(rows)
        stored = self.data.stored(positions)
        values, starts, _ = text.gather(stored, skips, layout.width)
        if layout.pads:
            grid = Grid(self._lengths(skips, totals), np.array([len(rows)]), layout.width)
            (windows,) = grid.matrices(grid.fill(values, starts, Framing(None, None, self.pad)))
        else:
            windows = sliding_window_view(values, layout.width)[starts]  # [rows, width]
        if layout.separators is not None:
            windows = layout.separators.insert(windows, keys, layout.seq_len)
        columns = {}
        if layout.pads:
            is_padding = np.arange(layout.width) > self.label_counts(rows)[:, None]
            windows = np.where(is_padding, self.pad, windows.astype(np.int32))
            labels = np.where(is_padding, NO_LOSS, windows)[:, 1:]
            columns["labels"] = per_batch(labels.reshape(len(rows), layout.blocks, -1), sizes)
        # [rows, blocks, seq_len + 1]
        tokens = sliding_window_view(windows, layout.seq_len + 1, axis=1)[:, :: layout.seq_len]
        columns = {"tokens": per_batch(tokens, sizes), **columns, "index": per_batch(rows, sizes)}
        return as_batches(columns | by_row(self.data.fields, stored, sizes))

    def stretches(self, rows: Array) -> tuple[Array, Array, Array, Array]:
        """As Batcher._pieces: each window up to the first token of the next."""
        layout, pieces = self.layout, self.stream.pieces(rows * self.unit, 1)
        stored = self.data.stored(pieces.documents)
        lengths = self.data.ids[TEXT].lengths(stored)
        room = layout.room(lengths)
        if self.anywhere:
            skips = below(keys_for(self.key, rows), room.clip(0) + 1)
        else:
            skips = pieces.skips * layout.stride
            if self.shifted:
                skips += below(keys_for(self.key, ~stored), room % layout.stride + 1)
        return (
            pieces.documents,
            skips,
            self._lengths(skips, lengths).clip(0, layout.stride + 1),
            lengths,
        )

    def blank(self, batch: Arrays) -> None:
        batch["tokens"] = np.full(batch["tokens"].shape, self.pad)
        if self.layout.pads:
            batch["labels"] = np.full(batch["labels"].shape, NO_LOSS)

    def label_counts(self, rows: Array) -> Array:
        layout = self.layout
        if not layout.pads:
            return np.full(len(rows), layout.width - 1)
        _, skips, _, totals = self.stretches(rows)
        lengths = self._lengths(skips, totals)
        if layout.separators is not None:  # a window then ends where its padding has moved to
            marks = np.where(np.arange(layout.width) < lengths[:, None], 0, _PADDING)
            marks = layout.separators.insert(marks, keys_for(self.key, rows), layout.seq_len)
            lengths = np.logical_and.accumulate(marks != _PADDING, axis=1).sum(axis=1)
        return lengths - 1

    def contents(self, rows: Array) -> tuple[Array, Array]:
        documents = self.stream.pieces(rows * self.unit, 1).documents
        return np.arange(len(rows)), self.data.stored(documents)

    def _lengths(self, skips: Array, totals: Array) -> Array:
        """Return the text in windows that start so far into documents of these lengths."""
        return cut_to(self.layout.used(totals) - skips, self.layout.width)
