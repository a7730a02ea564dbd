"""PreferenceLoader: padded batches of chosen and rejected answers, for DPO and reward models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self, Unpack

import numpy as np

from loaders.batches.builder import Arrays
from loaders.batches.causal_rows import causal_framing, shared_bos
from loaders.batches.padding import Framing, cut_to, rounded_up
from loaders.batches.preference import PreferenceBuilder, answer_lengths, chosen_first
from loaders.batches.row_columns import RowColumns
from loaders.format.columns import Array
from loaders.mix import Mix
from loaders.plans.padded_rows import Measures
from loaders.plans.window_rows import Extent, UsableRows
from loaders.runtime.batching import Batching, Role
from loaders.runtime.loader import Loader
from loaders.runtime.options import Common, optional_boolean, optional_int
from loaders.runtime.padded_options import PaddedOptions, checked_sizes
from loaders.runtime.usable_rows import LengthLimit, checked_overlong, saved_overlong, usable_rows
from loaders.split import Split


class PreferenceLoader(Loader):
    """Two rows for each preference: `input_ids`, `attention_mask` and `completion_mask`.

    The chosen rows come first, as in TRL's batches. Give `max_tokens` (the size of each matrix) or
    `batch_size` (preferences). docs/loaders.md describes the batch.
    """

    def __init__(
        self,
        split: Split | Mix,
        *,
        max_tokens: int | None = None,
        batch_size: int | None = None,
        bucket: bool = False,
        max_len: int | None = None,
        overlong: Literal["truncate", "drop"] | None = None,
        bos: bool | None = None,
        max_rows: int | None = None,
        pad_to_multiple_of: int | None = None,
        **common: Unpack[Common],
    ) -> None:
        sizes = max_tokens, batch_size, bucket, max_rows, pad_to_multiple_of
        options = PreferenceOptions(
            **checked_sizes(PreferenceOptions.LOADER, *sizes),
            max_len=optional_int("max_len", max_len, 2),
            overlong=checked_overlong(overlong),
            bos=optional_boolean("bos", bos),
        )
        super().__init__(split, options, **common)


@dataclass(frozen=True, kw_only=True)
class PreferenceOptions(PaddedOptions):
    LOADER = "PreferenceLoader"
    READS_PREFERENCES = True

    overlong: str | None = None
    bos: bool | None = None

    def resolved(self, splits: Sequence[Split], train: bool) -> Self:
        return replace(super().resolved(splits, train), bos=shared_bos(splits, self.bos))

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"overlong": saved_overlong(self.overlong)}

    def batching(self, split: Split, role: Role) -> Batching:
        framing, max_len = causal_framing(split, self.bos, self.LOADER), self.checked_max_len(2)
        schema, multiple = split.rows.schema, self.pad_to_multiple_of
        builder = partial(PreferenceBuilder.of, schema, framing, max_len, multiple)
        return self.padded(
            self._usable(split, framing, builder(RowColumns.of(split.rows))),
            role,
            builder,
            extent=Extent(partial(self._tokens, framing)),
            measure=partial(self._measure, framing),
            token_bytes=24,
        )

    def finishing(self, splits: Sequence[Split]) -> Callable[[Arrays], Arrays]:
        return chosen_first

    def _usable(self, split: Split, framing: Framing, builder: PreferenceBuilder) -> UsableRows:
        """Leave out each row of which either answer has no label."""

        def longer(*sides: Array) -> Array:
            return np.asarray(answer_lengths(framing, *sides).max(axis=1))

        def has_labels(stored: Array) -> Array:
            return np.asarray(builder.completion_lengths(stored).all(axis=1))

        limit, is_truncated = None, False
        if self.max_len is not None:
            limit = LengthLimit("max_len", self.max_len, self.overlong, longer)
            is_truncated = self.overlong == "truncate" and limit.count_overlong(split) > 0
        # The build has dropped such rows from `train`, whose segments may be remote.
        may_lack_labels = is_truncated or split.name != "train"
        return usable_rows(split, has_labels if may_lack_labels else None, limit)

    def _tokens(self, framing: Framing, *sides: Array) -> Array:
        return np.asarray(cut_to(answer_lengths(framing, *sides), self.max_len).sum(axis=1))

    def _measure(self, framing: Framing, table: Array) -> Measures:
        lengths = cut_to(answer_lengths(framing, *table[:, 1:-1].T), self.max_len)
        widths = 2 * rounded_up(lengths.max(axis=1).clip(1), self.pad_to_multiple_of)
        return Measures(widths, widths, lengths.min(axis=1), lengths.sum(axis=1))
