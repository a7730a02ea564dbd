"""MaskedLoader: batches for masked language models."""

from typing import Any, Unpack

import numpy as np

from loaders.batches.builder import Builder
from loaders.batches.collate import Collate, mask_key
from loaders.batches.masked import MaskedBuilder, MaskedLayout
from loaders.batches.padding import Framing
from loaders.batches.row_columns import require_columns, special_id
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.plans.plan import EpochPlan
from loaders.runtime.options import Common, boolean, number_between, optional_int
from loaders.runtime.row_loader import RowLoader
from loaders.split import Split


class MaskedLoader(RowLoader):
    """Batches of `input_ids`, `attention_mask` and `labels`, as Hugging Face's models take them.

    Give `max_tokens` (rows times the longest row) or `batch_size`. docs/loaders.md describes
    every option.
    """

    _token_bytes = 16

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
        **common: Unpack[Common],
    ) -> None:
        super().__init__(split, max_tokens, batch_size, bucket, **common)
        require_columns(split, "MaskedLoader", "text")
        if boolean("pad_to_max_len", pad_to_max_len) and max_len is None:
            raise InputError("pad_to_max_len needs max_len, the length to pad to.")
        tokenizer = split.tokenizers["text"]
        framing = Framing(tokenizer.bos_id, tokenizer.eos_id, tokenizer.pad_id)
        self._layout = layout = MaskedLayout(
            framing=framing,
            mask=special_id(split, "text", "mask", "MaskedLoader"),
            vocabulary=len(tokenizer),
            special=np.array(sorted(tokenizer.special_ids)),
            probability=number_between("mask_probability", mask_probability, 0, 1),
            max_len=optional_int("max_len", max_len, framing.count + 1),
            pad_to_max_len=bool(pad_to_max_len),
        )
        self.collate = Collate(layout, self._seed, self._train)
        self._classify(np.zeros(len(split.groups), np.int64))

    def _widths(self, table: Array) -> tuple[Array, Array, Array]:
        widths = np.maximum(self._layout.lengths(table[:, 1]), self._layout.width or 0)
        return widths, widths, 0 * widths

    def _epoch(self, epoch: int) -> tuple[EpochPlan, Builder]:
        plan, columns = self._plan(epoch)
        return plan, MaskedBuilder(self._layout, columns, mask_key(self._seed, epoch, self._train))

    def _options(self) -> dict[str, Any]:
        return {
            **self._batch_options(),
            "max_len": self._layout.max_len,
            "pad_to_max_len": self._layout.pad_to_max_len,
            "mask_probability": self._layout.probability,
        }
