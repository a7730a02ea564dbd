"""Batches of windows: unbroken pieces of one document, in blocks that overlap by a token."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from loaders.batches.builder import Arrays, as_batches
from loaders.batches.padding import per_batch, spans
from loaders.batches.separators import Separators
from loaders.plans.keys import below, keys_for
from loaders.plans.stream import Stream
from loaders.rows import Array
from loaders.split import Split


@dataclass(frozen=True)
class WindowForm:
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
    form: WindowForm
    split: Split
    stream: Stream
    unit: int  # a row's length in the stream
    anywhere: bool  # a window starts at any place, and not at its turn along the document
    shifted: bool  # a document's windows move together over the tokens that they leave out
    key: int

    def build(self, rows: Array, sizes: Array) -> list[Arrays]:
        form, text = self.form, self.split.rows.ids["text"]
        pieces = self.stream.pieces(rows * self.unit, 1)
        stored = self.split.stored(pieces.documents)
        starts, lengths = spans(text, stored)
        room, keys = form.room(lengths), keys_for(self.key, rows)
        if self.anywhere:
            starts += below(keys, room + 1)
        else:
            starts += pieces.skips * form.stride
            if self.shifted:
                starts += below(keys_for(self.key, ~stored), room % form.stride + 1)
        windows = sliding_window_view(text.values, form.width)[starts]  # [rows, width]
        if form.separators is not None:
            windows = form.separators.insert(windows, keys, form.seq_len)
        # [rows, blocks, seq_len + 1]
        tokens = sliding_window_view(windows, form.seq_len + 1, axis=1)[:, :: form.seq_len]
        return as_batches({"tokens": per_batch(tokens, sizes), "index": per_batch(rows, sizes)})

    def blank(self, batch: Arrays) -> None:
        batch["tokens"] = np.full(batch["tokens"].shape, self.split.tokenizers["text"].pad_id)
