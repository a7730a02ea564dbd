"""Batches of rows of one length, each packed from pieces of documents."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from loaders.batches.builder import NO_LOSS, Arrays, as_batches
from loaders.batches.causal_rows import LONG, CausalRows
from loaders.batches.fields import by_piece
from loaders.batches.padding import in_rows, per_batch
from loaders.format.columns import Array
from loaders.plans.runs import edges_of, numbered
from loaders.plans.spans import BatchRows

ISOLATING = "use_cache", "cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k"  # keys


@dataclass(frozen=True)
class PackedLayout:
    seq_len: int
    cut: bool  # else a document's later pieces start with a token that has been a label already
    isolate: bool
    with_positions: bool
    with_documents: bool
    shift: bool  # a token's label is the token after it

    def token_bytes(self, mean_length: int, is_text: bool) -> float:
        """Return roughly the memory that it takes to build one token of such documents."""
        piece = max(1, min(mean_length, self.seq_len))
        size = 3 + 200 / piece
        if piece < LONG:
            size += 4
        if self.with_positions or self.with_documents or self.isolate:
            size += 12
        if self.isolate or self.shift or not (self.cut and is_text):
            size += 12
        return size


@dataclass(frozen=True)
class PackedBuilder:
    layout: PackedLayout
    documents: CausalRows

    def build(self, rows: BatchRows, sizes: Array) -> list[Arrays]:
        layout, documents, seq_len = self.layout, self.documents, self.layout.seq_len
        stored, skips, lengths, counts = self._pieces(rows)
        edges = edges_of(counts)
        used = np.add.reduceat(lengths, edges[:-1])  # [rows]
        ids = labels = documents.ids(stored, skips, lengths)
        if layout.isolate or not (layout.cut and documents.is_all_labels):
            labels = documents.labels(ids, stored, skips, lengths, self._is_context(skips))
        if (is_erased := rows.spans.is_erased) is not None:
            is_padding = is_erased.repeat(lengths)
            ids = np.where(is_padding, np.int32(documents.framing.pad), ids)
            labels = np.where(is_padding, np.int32(NO_LOSS), labels)
        matrices = {
            "input_ids": in_rows(ids, used, seq_len, documents.framing.pad),
            "labels": in_rows(labels, used, seq_len, NO_LOSS),
        }
        if layout.shift:
            lasts = edges[1:] - 1
            after = self._labels_after(stored[lasts], skips[lasts] + lengths[lasts])
            if is_erased is not None:
                after[is_erased[lasts]] = NO_LOSS
            matrices["labels"] = np.column_stack([matrices["labels"][:, 1:], after])
        columns: dict[str, list[Any]] = {}
        if layout.with_positions or layout.with_documents or layout.isolate:
            runs = np.insert(lengths, edges[1:], seq_len - used)  # padding is a run of its own
            runs = runs[runs > 0]
            positions = numbered(runs).reshape(-1, seq_len)
            if layout.with_positions or layout.isolate:
                matrices["position_ids"] = positions
            if layout.with_documents:
                matrices["seq_idx"] = (positions == 0).cumsum(axis=1, dtype=np.int32) - 1
            columns = isolating(runs, sizes * seq_len) if layout.isolate else {}
        columns = {name: per_batch(matrix, sizes) for name, matrix in matrices.items()} | columns
        columns["index"] = per_batch(rows.index, sizes)
        columns |= by_piece(documents.data.fields, rows.spans, seq_len, sizes)
        return as_batches(columns)

    def blank(self, batch: Arrays) -> None:
        batch["labels"] = np.full(batch["labels"].shape, NO_LOSS)

    def label_counts(self, rows: BatchRows) -> Array:
        layout = self.layout
        stored, skips, lengths, counts = self._pieces(rows)
        edges, is_context = edges_of(counts), self._is_context(skips)
        is_context[edges[:-1]] = True  # any shift drops a row's first label
        labels = self.documents.label_counts(stored, skips, lengths, is_context)
        if layout.shift:
            lasts = edges[1:] - 1
            after = self._labels_after(stored[lasts], skips[lasts] + lengths[lasts])
            labels[lasts] += after != NO_LOSS
        return labels

    def token_counts(self, rows: BatchRows) -> Array:
        return rows.spans.lengths

    def contents(self, rows: BatchRows) -> tuple[Array, Array]:
        return rows.contents()

    def _pieces(self, rows: BatchRows) -> tuple[Array, Array, Array, Array]:
        spans = rows.spans
        assert spans.counts is not None
        return spans.rows, spans.starts, spans.lengths, spans.counts

    def _labels_after(self, stored: Array, ends: Array) -> Array:
        """Return the label of each row's last token, which lies before `ends` in its document.

        It has one only where a row cuts that document. Whole rows repeat the token in the next.
        """
        after = np.full(len(stored), NO_LOSS, np.int32)
        if self.layout.cut and (goes_on := ends < self.documents.lengths(stored)).any():
            pieces = stored[goes_on], ends[goes_on], np.ones_like(ends[goes_on])
            after[goes_on] = self.documents.labels(self.documents.ids(*pieces), *pieces, False)
        return after

    def _is_context(self, skips: Array) -> Array:
        return np.asarray(self.layout.isolate | ((skips > 0) & (not self.layout.cut)))


def isolating(runs: Array, batch_tokens: Array) -> dict[str, list[Any]]:
    """Return the arguments, by batch, that keep attention within each run of tokens.

    `transformers` derives its mask from position_ids only without a cache or an attention_mask.
    FlashAttention takes the runs' edges, counted through the batch's rows end to end.
    """
    edges = edges_of(runs)
    firsts = edges.searchsorted(edges_of(batch_tokens))
    by_batch = [edges[low : high + 1] - edges[low] for low, high in pairwise(firsts.tolist())]
    longest = np.maximum.reduceat(runs, firsts[:-1]).tolist()
    return {
        "use_cache": [False] * len(by_batch),
        **dict.fromkeys(["cu_seq_lens_q", "cu_seq_lens_k"], by_batch),
        **dict.fromkeys(["max_length_q", "max_length_k"], longest),
    }
