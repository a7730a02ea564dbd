"""Batches for causal language models, with a padded row for each stored one."""

from dataclasses import dataclass

import numpy as np

from loaders.batches.builder import NO_LOSS, Arrays, as_batches
from loaders.batches.causal_rows import CausalRows
from loaders.batches.fields import by_row
from loaders.batches.padding import Grid, cut_to, per_batch
from loaders.format.columns import Array


@dataclass(frozen=True)
class CausalBuilder:
    rows: CausalRows
    max_len: int | None
    multiple: int  # of a batch's width

    def build(self, rows: Array, sizes: Array) -> list[Arrays]:
        stored, skips, lengths = pieces = self._pieces(rows)
        grid, ids = Grid(lengths, sizes, multiple=self.multiple), self.rows.ids(*pieces)
        labels = self.rows.labels(ids, stored, skips, lengths, is_context=True)
        flat = {
            "input_ids": grid.spread(ids, self.rows.framing.pad),
            "attention_mask": grid.attention(),
            "labels": grid.spread(labels, NO_LOSS),
        }
        columns = {name: grid.matrices(own) for name, own in flat.items()}
        fields = by_row(self.rows.data.fields, stored, sizes)
        return as_batches({**columns, "index": per_batch(rows, sizes), **fields})

    def blank(self, batch: Arrays) -> None:
        batch["labels"][:] = NO_LOSS

    def label_counts(self, rows: Array) -> Array:
        return self.rows.label_counts(*self._pieces(rows), is_context=True)

    def contents(self, rows: Array) -> tuple[Array, Array]:
        return np.arange(len(rows)), self.rows.data.stored(rows)

    def _pieces(self, rows: Array) -> tuple[Array, Array, Array]:
        stored = self.rows.data.stored(rows)
        return stored, np.zeros_like(stored), cut_to(self.rows.lengths(stored), self.max_len)
