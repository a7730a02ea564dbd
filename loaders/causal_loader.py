"""CausalLoader: padded batches for causal language models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self, Unpack

import numpy as np

from loaders.batches.causal import CausalBuilder
from loaders.batches.causal_rows import (
    CausalRows,
    causal_extent,
    causal_framing,
    causal_lengths,
    is_plain_text,
    shared_bos,
)
from loaders.batches.padding import Framing, rounded_up
from loaders.batches.row_columns import RowColumns
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.mix import Mix
from loaders.plans.chunks import Chunking
from loaders.plans.padded_rows import Measures
from loaders.runtime.batching import Batching, Role
from loaders.runtime.loader import Loader
from loaders.runtime.options import Common, optional_boolean, optional_int
from loaders.runtime.padded_options import PaddedOptions, checked_sizes, may_need_chunks
from loaders.runtime.usable_rows import checked_overlong, saved_overlong, usable_causal_rows
from loaders.split import Split


class CausalLoader(Loader):
    """A row for each text, conversation or pair: `input_ids`, `attention_mask` and `labels`.

    Give `max_tokens` (rows times the longest row) or `batch_size`. docs/loaders.md describes
    every option.
    """

    def __init__(
        self,
        split: Split | Mix,
        *,
        max_tokens: int | None = None,
        batch_size: int | None = None,
        bucket: bool = False,
        max_len: int | None = None,
        chunk: bool | None = None,
        overlong: Literal["truncate", "drop"] | None = None,
        bos: bool | None = None,
        max_rows: int | None = None,
        pad_to_multiple_of: int | None = None,
        **common: Unpack[Common],
    ) -> None:
        sizes = max_tokens, batch_size, bucket, max_rows, pad_to_multiple_of
        options = CausalOptions(
            **checked_sizes(CausalOptions.LOADER, *sizes),
            max_len=optional_int("max_len", max_len, 2),
            chunk=optional_boolean("chunk", chunk),
            overlong=checked_overlong(overlong),
            bos=optional_boolean("bos", bos),
        )
        super().__init__(split, options, **common)


@dataclass(frozen=True, kw_only=True)
class CausalOptions(PaddedOptions):
    """`chunk` is for the splits of plain text, and `overlong` for the others."""

    LOADER = "CausalLoader"

    chunk: bool | None = None
    overlong: str | None = None
    bos: bool | None = None

    def resolved(self, splits: Sequence[Split], train: bool) -> Self:
        texts = [split for split in splits if is_plain_text(split)]
        if self.chunk and not texts:
            raise InputError(
                "chunk is for plain text, as a chunk of a pair or a conversation would lack "
                "its question. Leave it out, and pass overlong='truncate' or overlong='drop'."
            )
        if self.overlong and len(texts) == len(splits):
            raise InputError(
                "overlong is for pairs and conversations, and a long text is chunked. Leave it "
                "out. To keep only the start of each text, pass chunk=False."
            )
        if self.chunk and self.max_len is None:
            raise InputError("chunk needs max_len, the length of a chunk.")
        chunk = may_need_chunks(texts, self.max_len) if self.chunk is None else self.chunk
        return replace(
            super().resolved(splits, train), chunk=chunk, bos=shared_bos(splits, self.bos)
        )

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"overlong": saved_overlong(self.overlong)}

    def batching(self, split: Split, role: Role) -> Batching:
        framing, max_len = causal_framing(split, self.bos, self.LOADER), self.checked_max_len(2)
        rows, chunking = CausalRows(framing, RowColumns.of(split.rows)), None
        budget, places = self.budget(split, role, partial(causal_lengths, framing)), max_len
        if budget and max_len and is_plain_text(split):
            places = replace(budget, limit=max_len).longest_text() + framing.count
        if self.chunk and places and is_plain_text(split):
            # What is shared out is the labels: all of a row but its first token.
            chunking = Chunking(places - 1, overlap=1, extra=framing.count - 1)
        limit = None if chunking else places
        return self.padded(
            usable_causal_rows(split, rows, "max_len", max_len, self.overlong),
            role,
            partial(self._builder, framing),
            extent=causal_extent(framing, limit, overlap=1, is_divisible=is_plain_text(split)),
            measure=partial(self._measure, framing),
            token_bytes=24,
            chunking=chunking,
            budget=budget,
        )

    def _builder(self, framing: Framing, columns: RowColumns) -> CausalBuilder:
        return CausalBuilder(CausalRows(framing, columns), self.max_len, self.pad_to_multiple_of)

    def _measure(self, framing: Framing, table: Array) -> Measures:
        lengths = causal_lengths(framing, *table[:, 1:-1].T).clip(0, self.max_len)
        widths = rounded_up(lengths.clip(1), self.pad_to_multiple_of)
        return Measures(widths, widths, np.zeros_like(widths), lengths)
