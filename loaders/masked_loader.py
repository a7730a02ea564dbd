"""MaskedLoader: batches for masked language models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self, Unpack

import numpy as np

from loaders.batches.collate import Collate
from loaders.batches.masked import MaskedBuilder, MaskedLayout
from loaders.batches.padding import Framing, rounded_up
from loaders.batches.row_columns import require_columns, special_id
from loaders.batches.words import WordMarks
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.mix import Mix
from loaders.plans.chunks import Chunking
from loaders.plans.padded_rows import Measures
from loaders.plans.window_rows import Extent
from loaders.runtime.batching import Batching, Role
from loaders.runtime.loader import Loader
from loaders.runtime.options import Common, boolean, number_between, optional_boolean, optional_int
from loaders.runtime.padded_options import PaddedOptions, checked_sizes, may_need_chunks
from loaders.runtime.usable_rows import usable_rows
from loaders.split import Split


class MaskedLoader(Loader):
    """Batches of `input_ids`, `attention_mask` and `labels`, as Hugging Face's models take them.

    Give `max_tokens` (rows times the longest row) or `batch_size`. docs/loaders.md describes
    every option.
    """

    _options: "MaskedOptions"

    def __init__(
        self,
        split: Split | Mix,
        *,
        max_tokens: int | None = None,
        batch_size: int | None = None,
        bucket: bool = False,
        max_len: int | None = None,
        pad_to_max_len: bool = False,
        mask_probability: float = 0.15,
        chunk: bool | None = None,
        whole_words: bool = False,
        max_rows: int | None = None,
        pad_to_multiple_of: int | None = None,
        **common: Unpack[Common],
    ) -> None:
        sizes = max_tokens, batch_size, bucket, max_rows, pad_to_multiple_of
        options = MaskedOptions(
            **checked_sizes(MaskedOptions.LOADER, *sizes),
            max_len=optional_int("max_len", max_len, 1),
            pad_to_max_len=boolean("pad_to_max_len", pad_to_max_len),
            mask_probability=number_between("mask_probability", mask_probability, 0, 1),
            chunk=optional_boolean("chunk", chunk),
            whole_words=boolean("whole_words", whole_words),
        )
        if pad_to_max_len and max_len is None:
            raise InputError("pad_to_max_len needs max_len, the length to pad to.")
        if chunk and max_len is None:
            raise InputError("chunk needs max_len, the length of a chunk.")
        super().__init__(split, options, **common)

    @cached_property
    def collate(self) -> Collate:
        """A `collate_fn` that makes this loader's batch of some rows. It cannot chunk them."""
        options, split = self._options, self._setup.splits[0]
        layout, table = options.batch_layout(split), split.classes
        is_cut = layout.lengths(table[:, 1]) < table[:, 1] + layout.framing.count
        if options.chunk and (count := int(table[is_cut, -1].sum())):
            raise InputError(
                f"{count:,} rows of {split.name} are longer than max_len={options.max_len:,}, and "
                f"a collate function cannot chunk them. Loop over a MaskedLoader, or pass "
                f"chunk=False to keep only the start of each."
            )
        return Collate(layout, options.seed, self._setup.train)


@dataclass(frozen=True, kw_only=True)
class MaskedOptions(PaddedOptions):
    LOADER = "MaskedLoader"
    COUNTS_LABELS = False
    KEEPING_SLOTS = PaddedOptions.KEEPING_SLOTS | {"mask_probability", "whole_words"}

    pad_to_max_len: bool = False
    mask_probability: float = 0.15
    chunk: bool | None = None
    whole_words: bool = False

    def resolved(self, splits: Sequence[Split], train: bool) -> Self:
        chunk = may_need_chunks(splits, self.max_len) if self.chunk is None else self.chunk
        return replace(super().resolved(splits, train), chunk=chunk)

    @property
    def has_batches_of_one_shape(self) -> bool:
        return self.pad_to_max_len

    def batch_layout(self, split: Split) -> MaskedLayout:
        require_columns(split, self.LOADER, TEXT)
        tokenizer = split.tokenizers[TEXT]
        framing = Framing(tokenizer.bos_id, tokenizer.eos_id, tokenizer.pad_id)
        return MaskedLayout(
            framing=framing,
            mask=special_id(split, TEXT, "mask", self.LOADER),
            vocabulary=len(tokenizer),
            special=np.array(sorted(tokenizer.special_ids)),
            probability=self.mask_probability,
            max_len=self.checked_max_len(framing.count + 1),
            pad_to_max_len=self.pad_to_max_len,
            multiple=self.pad_to_multiple_of,
            words=WordMarks.of(tokenizer) if self.whole_words else None,
        )

    def batching(self, split: Split, role: Role) -> Batching:
        layout, text = self.batch_layout(split), split.rows.ids[TEXT]
        room = layout.max_len and layout.max_len - layout.framing.count  # for a row's own ids
        budget = self.budget(split, role, partial(np.add, layout.framing.count))
        if budget and room:
            room = replace(budget, limit=layout.max_len).longest_text()
        has_empty_rows = (split.classes[:, 1] == 0).any()
        return self.padded(
            usable_rows(split, (lambda x: text.lengths(x) > 0) if has_empty_rows else None, None),
            role,
            partial(MaskedBuilder, layout),
            extent=Extent(np.copy, limit=None if self.chunk else room, is_divisible=True),
            measure=partial(_measure, layout),
            token_bytes=16,
            chunking=Chunking(room) if self.chunk and room else None,
            budget=budget,
        )


def _measure(layout: MaskedLayout, table: Array) -> Measures:
    lengths = layout.lengths(table[:, 1])
    widths = rounded_up(np.maximum(lengths, layout.width or 0), layout.multiple)
    return Measures(widths, widths, np.zeros_like(widths), lengths)
