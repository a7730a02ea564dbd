"""Packed batches that all have one shape, so that a compiled model is compiled once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from loaders.batches.builder import NO_LOSS, Arrays
from loaders.batches.causal_rows import is_plain_text
from loaders.batches.fields import null_of
from loaders.format.columns import Array
from loaders.split import Split


@dataclass(frozen=True)
class StaticShape:
    rows: int
    seq_len: int
    runs: int  # the most documents, and runs of padding, in a batch
    pad: int

    @classmethod
    def of(cls, splits: Sequence[Split], rows: int, seq_len: int, cut: bool) -> "StaticShape":
        """Return a shape that holds any batch of these splits, which are one or a mix's sources."""
        # Beside whole documents, a row has padding, or a part of a document at each end.
        runs = max(_most_documents(split, seq_len, cut) for split in splits) + 2
        pad = splits[0].tokenizers[splits[0].columns[-1]].pad_id
        return cls(rows, seq_len, rows * min(runs, seq_len), pad)

    def filled(self, batch: Arrays) -> Arrays:
        """Return the batch with rows of padding after its own, and empty runs after its last."""
        missing = self.rows - len(batch["input_ids"])
        filled = dict(batch)
        if missing:
            filled = {key: self._with_rows(key, value, missing) for key, value in batch.items()}
        if "cu_seq_lens_q" in batch:
            row_ends = np.arange(self.rows - missing + 1, self.rows + 1) * self.seq_len
            edges = np.append(batch["cu_seq_lens_q"], row_ends)
            # What a change of options leaves of an epoch may be cut more finely than was foreseen.
            edges = np.pad(edges, (0, max(self.runs + 1 - len(edges), 0)), "edge")
            filled |= dict.fromkeys(["cu_seq_lens_q", "cu_seq_lens_k"], edges)
            filled |= dict.fromkeys(["max_length_q", "max_length_k"], self.seq_len)
        return filled

    def _with_rows(self, key: str, value: Any, count: int) -> Any:
        """Return a key's value with so many more rows, if it has one for each row."""
        if isinstance(value, list):  # a text field
            return [*value, *([] for _ in range(count))]
        if not np.ndim(value) or key.startswith("cu_seq_lens"):
            return value
        padding: dict[str, Any] = {
            "input_ids": self.pad,
            "labels": NO_LOSS,
            "position_ids": np.arange(self.seq_len),
            "seq_idx": 0,
            "index": -1,
            "source_index": 0,
        }
        rows = np.full((count, *value.shape[1:]), padding.get(key, null_of(value)))
        return np.concatenate([value, rows])


def _most_documents(split: Split, seq_len: int, cut: bool) -> int:
    """Return how many of the split's shortest documents fit in a row, or a few more."""
    stored, counts = split.classes[:, 1:-1].clip(0).sum(axis=1), split.classes[:, -1]
    lengths = stored.clip(1, seq_len)
    if is_plain_text(split) and not cut:
        # The rest of a long text is packed as a document. The text has EOS, and perhaps BOS.
        lengths = np.minimum(*(_last_piece(stored + ends, seq_len) for ends in (1, 2)))
    if is_plain_text(split) and split.drawing:  # its pieces are shorter than a row
        lengths = np.minimum(lengths, 2)
    room, fitting = seq_len, 0
    for length, count in enumerate(np.bincount(lengths, counts).astype(int).tolist()):
        taken = min(count, room // length) if count else 0
        room, fitting = room - taken * length, fitting + taken
    return fitting


def _last_piece(lengths: Array, seq_len: int) -> Array:
    """Return what is left after full rows that overlap by a token: 3 of 10, with rows of 8."""
    return np.asarray((lengths - 2) % (seq_len - 1) + 2)
