"""Batches of windows: unbroken pieces of one document, in blocks that overlap by a token."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from loaders.batches.builder import Arrays, as_batches
from loaders.batches.fields import by_row
from loaders.batches.padding import per_batch
from loaders.batches.row_columns import RowColumns
from loaders.batches.separators import Separators
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.plans.keys import below, keys_for
from loaders.plans.stream import DocumentStream


@dataclass(frozen=True)
class WindowLayout:
    seq_len: int
    blocks: int
    max_blocks: int | None
    separators: Separators | None

    @property
    def width(self) -> int:
        """A window's tokens, the last block's label included."""
        return self.blocks * self.seq_len + 1

    @property
    def stride(self) -> int:
        """Separators push text out of a window, so with them the next one starts sooner."""
        share = 1 if self.separators is None else self.separators.text_share(self.seq_len)
        return max(1, int((self.width - 1) * share))

    def room(self, lengths: Array) -> Array:
        """The last place where a window can start in each document; negative if none can."""
        if self.max_blocks is not None:
            lengths = np.minimum(lengths, self.max_blocks * self.seq_len + 1)
        return lengths - self.width

    def windows(self, lengths: Array) -> Array:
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
        positions, skips, _, _ = self.stretches(rows)
        stored = self.data.stored(positions)
        values, starts, _ = text.gather(stored, skips, layout.width)
        windows = sliding_window_view(values, layout.width)[starts]  # [rows, width]
        if layout.separators is not None:
            windows = layout.separators.insert(windows, keys, layout.seq_len)
        # [rows, blocks, seq_len + 1]
        tokens = sliding_window_view(windows, layout.seq_len + 1, axis=1)[:, :: layout.seq_len]
        columns = {"tokens": per_batch(tokens, sizes), "index": per_batch(rows, sizes)}
        return as_batches(columns | by_row(self.data.fields, stored, sizes))

    def stretches(self, rows: Array) -> tuple[Array, Array, Array, Array]:
        """As Batcher._pieces: each window up to the first token of the next."""
        layout, pieces = self.layout, self.stream.pieces(rows * self.unit, 1)
        stored = self.data.stored(pieces.documents)
        lengths = self.data.ids[TEXT].lengths(stored)
        room = layout.room(lengths)
        if self.anywhere:
            skips = below(keys_for(self.key, rows), room + 1)
        else:
            skips = pieces.skips * layout.stride
            if self.shifted:
                skips += below(keys_for(self.key, ~stored), room % layout.stride + 1)
        return pieces.documents, skips, np.full(len(rows), layout.stride + 1), lengths

    def blank(self, batch: Arrays) -> None:
        batch["tokens"] = np.full(batch["tokens"].shape, self.pad)

    def label_counts(self, rows: Array) -> Array:
        return np.full(len(rows), self.layout.width - 1)

    def contents(self, rows: Array) -> tuple[Array, Array]:
        documents = self.stream.pieces(rows * self.unit, 1).documents
        return np.arange(len(rows)), self.data.stored(documents)
