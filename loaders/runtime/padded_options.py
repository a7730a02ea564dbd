"""What the loaders of padded rows share: a budget of tokens, or a batch size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from loaders.batches.builder import Builder
from loaders.batches.drawn import DrawnRows
from loaders.batches.row_columns import RowColumns
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.plans.chunks import Chunking
from loaders.plans.padded_rows import Measures, PaddedRows
from loaders.plans.window_rows import Extent, UsableRows
from loaders.runtime.batching import Batching, Options, Role
from loaders.runtime.notices import warn
from loaders.runtime.options import boolean, optional_int
from loaders.split import Split
from loaders.transforms.budget import Budget

_ROW_BYTES = 120  # a row's offsets, keys and lengths while its batch is built
_DRAWING_BYTES = 8  # more for each place, where rows are transformed


class Sizes(TypedDict):
    max_tokens: int | None
    batch_size: int | None
    bucket: bool
    max_rows: int | None
    pad_to_multiple_of: int


def checked_sizes(
    loader: str,
    max_tokens: object,
    batch_size: object,
    bucket: object,
    max_rows: object,
    pad_to_multiple_of: object,
) -> Sizes:
    if (max_tokens is None) == (batch_size is None):
        raise InputError(
            f"{loader} takes exactly one of max_tokens (a budget for rows times the longest row) "
            f"and batch_size (a number of rows)."
        )
    if max_rows is not None and max_tokens is None:
        raise InputError("max_rows caps a batch of max_tokens. With batch_size, leave it out.")
    return Sizes(
        max_tokens=optional_int("max_tokens", max_tokens, 1),
        batch_size=optional_int("batch_size", batch_size, 1),
        bucket=boolean("bucket", bucket),
        max_rows=optional_int("max_rows", max_rows, 1),
        pad_to_multiple_of=optional_int("pad_to_multiple_of", pad_to_multiple_of, 1) or 1,
    )


def may_need_chunks(splits: Sequence[Split], max_len: int | None) -> bool:
    """Return whether any text could pass `max_len` with BOS and EOS. It is `chunk`'s default."""
    return max_len is not None and any(
        split.drawing or (split.classes[:, 1] + 2 > max_len).any() for split in splits
    )


@dataclass(frozen=True, kw_only=True)
class PaddedOptions(Options):
    max_tokens: int | None = None
    bucket: bool = False
    max_rows: int | None = None
    pad_to_multiple_of: int = 1
    max_len: int | None = None

    @property
    def by_length(self) -> bool:
        return self.max_tokens is not None or self.bucket

    def role(self, splits: Sequence[Split], train: bool, is_mixed: bool) -> Role:
        return Role(train, by_row=not self.by_length, is_mixed=is_mixed)

    def checked_max_len(self, least: int) -> int | None:
        max_len = optional_int("max_len", self.max_len, least)
        if max_len is not None and max_len % self.pad_to_multiple_of:
            raise InputError(
                f"pad_to_multiple_of={self.pad_to_multiple_of} would pad rows beyond "
                f"max_len={max_len}. Make max_len a multiple of it."
            )
        return max_len

    def budget(self, split: Split, role: Role, width: Callable[..., Array]) -> Budget | None:
        """Return the split's transforms, if it has any, within `max_len` and `max_tokens`."""
        if split.drawing is None:
            return None
        limits = [self.max_len]
        if self.max_tokens is not None:
            limits.append(self.max_tokens - self.max_tokens % self.pad_to_multiple_of)
        limit = min((x for x in limits if x is not None), default=None)
        return Budget(split.drawing, width, limit, role.train)

    def padded(
        self,
        usable: UsableRows,
        role: Role,
        builder: Callable[[RowColumns], Builder],
        *,
        extent: Extent,
        measure: Callable[[Array], Measures],
        token_bytes: int,
        chunking: Chunking | None = None,
        pools: Array | None = None,
        budget: Budget | None = None,
        labels_are_target: bool = False,
        sorts: bool = False,
    ) -> Batching:
        """Return how usable rows become padded batches, and warn of any over `max_tokens`.

        `token_bytes` is roughly the memory that it takes to build one padded place.
        The last two arguments are for `DrawnRows`.
        """
        view = usable.view
        layout = PaddedRows(
            extent=extent,
            growth=budget,
            shuffle=bool(self.shuffle),
            by_row=role.by_row,
            measure=measure,
            pools=np.zeros(len(view.groups), np.int64) if pools is None else pools,
            chunking=chunking,
            max_tokens=self.max_tokens,
            max_rows=self.max_rows,
            batch_size=self.batch_size,
            bucket=self.bucket,
            drop_last=self.drop_last,
            is_mixed=role.is_mixed,
        )
        table = chunking.classes(view.classes) if chunking else view.classes
        if budget is not None:
            builder = DrawnRows(budget, extent, view.group_of, builder, labels_are_target, sorts)
            token_bytes += _DRAWING_BYTES
            table = budget.most(table) if budget.drawing.denoiser else table
        widths, counts, most = measure(table).widths, table[:, -1], self.max_tokens
        if most is not None and (over := int(counts[widths > most].sum())):
            warn(
                f"{over:,} rows of {view.name} are over max_tokens={most:,} (the longest has "
                f"{widths[counts > 0].max():,} tokens), and each is a batch of its own. "
                f"Set max_len to keep within it."
            )
        rows, width = self._typical_shape(widths, counts)
        return Batching(
            layout, usable, builder, int(rows * (width * token_bytes + _ROW_BYTES)), rows
        )

    def _typical_shape(self, widths: Array, counts: Array) -> tuple[float, float]:
        """Return a typical batch's rows, and the width that building them costs as much as."""
        if not len(counts):
            return 1, 0
        width = float(widths @ counts / counts.sum())
        rows = self.batch_size or max(1, (self.max_tokens or 0) / width)
        rows = min(rows, self.max_rows or rows)
        if self.by_length:
            return rows, width
        # Such a batch is as wide as the longest of its rows, and padding costs double.
        longest = np.quantile(widths, rows / (rows + 1), weights=counts, method="inverted_cdf")
        return rows, 2 * float(longest)
