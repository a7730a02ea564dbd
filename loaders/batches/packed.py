"""Batches of documents joined by EOS and cut into full rows."""

from dataclasses import dataclass

import numpy as np

from loaders.batches.builder import NO_LOSS, Arrays, as_batches
from loaders.batches.fields import by_piece
from loaders.batches.padding import copy_short, holding, per_batch
from loaders.batches.row_columns import RowColumns
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.plans.runs import expand
from loaders.plans.stream import DocumentStream

LONG = 512  # tokens in a piece, from which copying slices one by one is the faster way


@dataclass(frozen=True)
class PackedBuilder:
    data: RowColumns
    stream: DocumentStream  # a document measures its tokens and one more, for EOS
    seq_len: int
    eos: int
    with_positions: bool

    def build(self, rows: Array, sizes: Array) -> list[Arrays]:
        pieces = self.stream.pieces(rows * self.seq_len, self.seq_len)
        stored = self.data.stored(pieces.documents)
        values, starts, left = self.data.ids[TEXT].gather(stored, pieces.skips, pieces.lengths)
        ids = _copy(values, starts, pieces.lengths)
        ids = ids.astype(holding(ids, self.eos), copy=False)
        ids[pieces.lengths.cumsum()[pieces.lengths > left] - 1] = self.eos
        flat = {"input_ids": ids, "labels": ids}
        if self.with_positions:
            flat["position_ids"] = expand(np.zeros_like(starts), pieces.lengths)
        columns = {k: per_batch(v.reshape(-1, self.seq_len), sizes) for k, v in flat.items()}
        columns["index"] = per_batch(rows, sizes)
        columns |= by_piece(self.data.fields, stored, pieces.lengths, self.seq_len, sizes)
        return as_batches(columns)

    def blank(self, batch: Arrays) -> None:
        batch["labels"] = np.full(batch["labels"].shape, NO_LOSS)


def _copy(values: Array, starts: Array, lengths: Array) -> Array:
    """The pieces end to end. The last document's EOS lies one past the values."""
    if lengths.sum() < LONG * len(lengths):
        return copy_short(values, starts, lengths)
    ends = starts + lengths
    pieces = [values[piece] for piece in map(slice, starts.tolist(), ends.tolist())]
    for last in np.flatnonzero(ends > len(values)):
        pieces[last] = np.pad(pieces[last], (0, 1))
    return np.concatenate(pieces)
