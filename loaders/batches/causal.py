"""Batches for causal language models, with a padded row for each stored one or each chunk."""

from dataclasses import dataclass

import numpy as np

from loaders.batches.builder import NO_LOSS, Arrays, as_batches
from loaders.batches.causal_rows import CausalRows
from loaders.batches.fields import by_row
from loaders.batches.padding import Grid, cut_to, per_batch
from loaders.format.columns import Array
from loaders.plans.spans import BatchRows, Spans


@dataclass(frozen=True)
class CausalBuilder:
    """A later chunk starts with the last token of the one before, so each is predicted once."""

    rows: CausalRows
    max_len: int | None
    multiple: int  # of a batch's width

    def build(self, rows: BatchRows, sizes: Array) -> list[Arrays]:
        stored, skips, lengths = pieces = self._pieces(rows.spans)
        grid, ids = Grid(lengths, sizes, multiple=self.multiple), self.rows.ids(*pieces)
        labels = self.rows.labels(ids, stored, skips, lengths, is_context=True)
        flat = {
            "input_ids": grid.spread(ids, self.rows.framing.pad),
            "attention_mask": grid.attention(),
            "labels": grid.spread(labels, NO_LOSS),
        }
        columns = {name: grid.matrices(values) for name, values in flat.items()}
        fields = by_row(self.rows.data.fields, stored, sizes)
        return as_batches({**columns, "index": per_batch(rows.index, sizes), **fields})

    def blank(self, batch: Arrays) -> None:
        batch["labels"][:] = NO_LOSS

    def label_counts(self, rows: BatchRows) -> Array:
        return self.rows.label_counts(*self._pieces(rows.spans), is_context=True)

    def token_counts(self, rows: BatchRows) -> Array:
        return self._pieces(rows.spans)[2]

    def contents(self, rows: BatchRows) -> tuple[Array, Array]:
        return rows.contents()

    def _pieces(self, spans: Spans) -> tuple[Array, Array, Array]:
        lengths = np.minimum(self.rows.lengths(spans.rows) - spans.starts, spans.lengths)
        return spans.rows, spans.starts, cut_to(lengths, self.max_len)
