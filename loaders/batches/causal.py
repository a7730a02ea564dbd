"""Batches for causal language models, with a padded row for each stored one or each chunk."""

from dataclasses import dataclass

import numpy as np

from loaders.batches.builder import NO_LOSS, Arrays, as_batches
from loaders.batches.causal_rows import CausalRows
from loaders.batches.chunks import Chunking
from loaders.batches.fields import by_row
from loaders.batches.padding import Grid, cut_to, per_batch
from loaders.format.columns import Array


@dataclass(frozen=True)
class CausalBuilder:
    """A later chunk starts with the last token of the one before, so each is predicted once."""

    rows: CausalRows
    max_len: int | None
    multiple: int  # of a batch's width
    chunking: Chunking | None

    def build(self, rows: Array, sizes: Array) -> list[Arrays]:
        positions, _ = self._starts(rows)
        stored, skips, lengths = pieces = self._pieces(rows)
        grid, ids = Grid(lengths, sizes, multiple=self.multiple), self.rows.ids(*pieces)
        labels = self.rows.labels(ids, stored, skips, lengths, is_context=True)
        flat = {
            "input_ids": grid.spread(ids, self.rows.framing.pad),
            "attention_mask": grid.attention(),
            "labels": grid.spread(labels, NO_LOSS),
        }
        columns = {name: grid.matrices(values) for name, values in flat.items()}
        fields = by_row(self.rows.data.fields, stored, sizes)
        return as_batches({**columns, "index": per_batch(positions, sizes), **fields})

    def blank(self, batch: Arrays) -> None:
        batch["labels"][:] = NO_LOSS

    def label_counts(self, rows: Array) -> Array:
        return self.rows.label_counts(*self._pieces(rows), is_context=True)

    def contents(self, rows: Array) -> tuple[Array, Array]:
        positions, _ = self._starts(rows)
        return np.arange(len(rows)), self.rows.data.stored(positions)

    def stretches(self, rows: Array) -> tuple[Array, Array, Array, Array]:
        """Return chunks as Batcher._pieces does."""
        (positions, skips), (_, _, lengths) = self._starts(rows), self._pieces(rows)
        return self.rows.stretches(positions, skips, lengths, is_context=skips > 0)

    def _starts(self, rows: Array) -> tuple[Array, Array]:
        """Return each row's position in the view, and the place at which its chunk starts."""
        if self.chunking is None:
            return rows, np.zeros_like(rows)
        positions, chunks = self.chunking.part(rows)
        return positions, chunks * self.chunking.size

    def _pieces(self, rows: Array) -> tuple[Array, Array, Array]:
        positions, skips = self._starts(rows)
        stored = self.rows.data.stored(positions)
        return stored, skips, cut_to(self.rows.lengths(stored) - skips, self.max_len)
