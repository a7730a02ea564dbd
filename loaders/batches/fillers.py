"""Rows without text, which take the place of excluded ones where a batch cannot do without."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from loaders.batches.builder import Arrays, Builder
from loaders.batches.drawn import DrawnRows
from loaders.batches.row_columns import EmptyRows, RowColumns
from loaders.format.columns import MISSING, Array, Gathered, ScalarColumn
from loaders.format.schema import SOURCE, TARGET
from loaders.plans.spans import BatchRows
from loaders.split import Split


@dataclass(frozen=True)
class FillerBuilder:
    """A builder that has the loader's own make each row as if it were empty, without a loss.

    No id, text or field of the row reaches the batch, and its `index` is -1.
    """

    builder: Callable[[RowColumns], Builder]
    data: RowColumns
    split: Split

    def build(self, rows: BatchRows, sizes: Array) -> list[Arrays]:
        spans = replace(rows.spans, starts=np.zeros_like(rows.spans.starts))
        batches = self._inner.build(BatchRows(spans, np.full(len(rows), -1), rows.keys), sizes)
        for batch in batches:
            self.blank(batch)
        return batches

    def blank(self, batch: Arrays) -> None:
        self._inner.blank(batch)

    def label_counts(self, rows: BatchRows) -> Array:
        return np.zeros(len(rows), np.int64)

    token_counts = label_counts

    def contents(self, rows: BatchRows) -> tuple[Array, Array]:
        return np.empty(0, np.int64), np.empty(0, np.int64)

    @cached_property
    def _inner(self) -> Builder:
        split, data = self.split, self.data
        # Nothing frames a conversation, and a model cannot take a row without any token.
        length = int(split.rows.schema.is_chat)
        ids = _Constant(split.tokenizers[split.columns[-1]].pad_id, length)
        sides = (SOURCE, TARGET) if split.drawing and split.drawing.denoiser else ()
        empty = replace(
            data,
            ids=dict.fromkeys([*data.ids, *sides], ids),
            text=dict.fromkeys(data.text, EmptyRows()),
            fields={
                name: _NullScalars(x) if isinstance(x, ScalarColumn) else _Constant(0, MISSING)
                for name, x in data.fields.items()
            },
        )
        plain = self.builder.builder if isinstance(self.builder, DrawnRows) else self.builder
        return plain(empty)


@dataclass(frozen=True)
class _Constant:
    """A column whose rows all have one length, and read as one value for as far as is asked."""

    value: int
    length: int

    def lengths(self, rows: Array) -> Array:
        return np.full(len(rows), self.length)

    def gather(
        self, rows: Array, skips: Array | None = None, most: Array | int | None = None
    ) -> Gathered:
        values = np.full(1 if most is None else int(np.max(most)) + 1, self.value, np.uint32)
        return Gathered(values, np.zeros(len(rows), np.int64), self.lengths(rows))


@dataclass(frozen=True)
class _NullScalars(ScalarColumn):
    column: ScalarColumn

    def take(self, rows: Array) -> tuple[Array, Array]:
        return self.column.take(rows)[0], np.ones(len(rows), bool)
