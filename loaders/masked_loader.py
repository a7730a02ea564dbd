"""MaskedLoader: batches for masked language models."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Unpack

import numpy as np

from loaders.batches.builder import Builder
from loaders.batches.chunks import Chunking, may_need_chunks
from loaders.batches.collate import Collate, mask_key
from loaders.batches.masked import MaskedBuilder, MaskedLayout
from loaders.batches.padding import Framing
from loaders.batches.row_columns import require_columns, special_id
from loaders.batches.words import WordMarks
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.plans.plan import EpochPlan
from loaders.runtime.making import or_mix
from loaders.runtime.options import (
    Common,
    boolean,
    changed,
    number_between,
    optional_boolean,
    optional_int,
)
from loaders.runtime.row_loader import RowLoader
from loaders.runtime.usable_rows import usable_rows
from loaders.split import Split


class MaskedLoader(RowLoader):
    """Batches of `input_ids`, `attention_mask` and `labels`, as Hugging Face's models take them.

    Give `max_tokens` (rows times the longest row) or `batch_size`. docs/loaders.md describes
    every option.
    """

    _token_bytes = 16
    _counts_labels = False
    _unsaved_values: ClassVar[Mapping[str, Any]] = {"chunk": False}

    @or_mix
    def __init__(
        self,
        split: Split,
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
        super().__init__(
            split, max_tokens, batch_size, bucket, max_rows, pad_to_multiple_of, **common
        )
        require_columns(split, "MaskedLoader", "text")
        if boolean("pad_to_max_len", pad_to_max_len) and max_len is None:
            raise InputError("pad_to_max_len needs max_len, the length to pad to.")
        if optional_boolean("chunk", chunk) and max_len is None:
            raise InputError("chunk needs max_len, the length of a chunk.")
        tokenizer = split.tokenizers["text"]
        framing = Framing(tokenizer.bos_id, tokenizer.eos_id, tokenizer.pad_id)
        self._layout = layout = MaskedLayout(
            framing=framing,
            mask=special_id(split, "text", "mask", "MaskedLoader"),
            vocabulary=len(tokenizer),
            special=np.array(sorted(tokenizer.special_ids)),
            probability=number_between("mask_probability", mask_probability, 0, 1),
            max_len=self._checked_max_len(max_len, framing.count + 1),
            pad_to_max_len=bool(pad_to_max_len),
            multiple=self._multiple,
            words=WordMarks.of(tokenizer) if boolean("whole_words", whole_words) else None,
        )
        self._collate = Collate(layout, self._seed, self._train)
        if layout.max_len and (may_need_chunks([split], max_len) if chunk is None else chunk):
            self._chunking = Chunking(layout.max_len - framing.count, len(split))
        if (split.classes[:, 1] == 0).any():
            data = self._columns(None)
            self._use(usable_rows(split, data, lambda x: data.ids[TEXT].lengths(x) > 0, None))
        self._classify(np.zeros(len(split.groups), np.int64))

    @property
    def collate(self) -> Collate:
        """A `collate_fn` that makes this loader's batch of some rows. It cannot chunk them."""
        if self._chunking:
            table = self._split.classes
            if count := int(table[table[:, 1] > self._chunking.size, -1].sum()):
                raise InputError(
                    f"{count:,} rows of {self._split.name} are longer than max_len="
                    f"{self._layout.max_len:,}, and a collate function cannot chunk them. Loop "
                    f"over a MaskedLoader, or pass chunk=False to keep only the start of each."
                )
        return self._collate

    @classmethod
    def _mix_arguments(cls, splits: Sequence[Split], arguments: dict[str, Any]) -> dict[str, Any]:
        if arguments.get("chunk") is not None:
            return arguments
        max_len = optional_int("max_len", arguments.get("max_len"), 1)
        return arguments | {"chunk": may_need_chunks(splits, max_len)}

    def _widths(self, table: Array) -> tuple[Array, Array, Array]:
        widths = np.maximum(self._layout.lengths(table[:, 1]), self._layout.width or 0)
        widths = self._rounded(widths)
        return widths, widths, 0 * widths

    def _epoch(self, epoch: int) -> tuple[EpochPlan, Builder]:
        plan, columns = self._plan(epoch)
        key = mask_key(self._seed, epoch, self._train)
        return plan, MaskedBuilder(self._layout, columns, key, chunking=self._chunking)

    def _epoch_tokens(self) -> int:
        table = self._class_table()
        return int(self._layout.lengths(table[:, 1]) @ table[:, -1])

    def _pieces(self, builder: Builder, rows: Array) -> tuple[Array, Array, Array, Array]:
        assert isinstance(builder, MaskedBuilder)
        return builder.stretches(rows)

    def _options(self) -> dict[str, Any]:
        return {
            **self._batch_options(),
            "max_len": self._layout.max_len,
            "pad_to_max_len": self._layout.pad_to_max_len,
            "mask_probability": self._layout.probability,
            **changed(chunk=bool(self._chunking), whole_words=self._layout.words is not None),
        }
