"""CausalLoader: padded batches for causal language models."""

from collections.abc import Mapping
from typing import Any, Self, Unpack

import numpy as np

from loaders.batches.builder import Builder
from loaders.batches.causal import CausalBuilder
from loaders.batches.causal_rows import CausalRows, causal_framing, causal_lengths
from loaders.format.columns import Array
from loaders.plans.plan import EpochPlan
from loaders.runtime.making import or_mix
from loaders.runtime.options import Common, changed, optional_boolean
from loaders.runtime.row_loader import RowLoader
from loaders.split import Split
from loaders.text.framing import model_framing


class CausalLoader(RowLoader):
    """A row for each text, conversation or pair: `input_ids`, `attention_mask` and `labels`.

    Give `max_tokens` (rows times the longest row) or `batch_size`. docs/loaders.md describes
    every option.
    """

    _token_bytes = 24

    @or_mix
    def __init__(
        self,
        split: Split,
        *,
        max_tokens: int | None = None,
        batch_size: int | None = None,
        bucket: bool = False,
        max_len: int | None = None,
        bos: bool | None = None,
        max_rows: int | None = None,
        pad_to_multiple_of: int | None = None,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(
            split, max_tokens, batch_size, bucket, max_rows, pad_to_multiple_of, **common
        )
        if optional_boolean("bos", bos) is None and not split.rows.schema.is_chat:
            tokenizer = split.tokenizers[split.columns[-1]]
            bos = tokenizer.bos_id in model_framing(tokenizer)[0]
        self._framing = causal_framing(split, bool(bos), "CausalLoader")
        self._max_len = self._checked_max_len(max_len, 2)
        self._warn_of_cuts(
            causal_lengths(self._framing, *split.classes[:, 1:-1].T),
            self._max_len,
            "A cut row loses its last labels. Raise max_len, or use PackedLoader(cut=False).",
        )
        self._classify(np.zeros(len(split.groups), np.int64))

    def _widths(self, table: Array) -> tuple[Array, Array, Array]:
        lengths = causal_lengths(self._framing, *table[:, 1:-1].T)
        widths = self._rounded(lengths.clip(1, self._max_len))
        return widths, widths, 0 * widths

    def _epoch(self, epoch: int) -> tuple[EpochPlan, Builder]:
        plan, columns = self._plan(epoch)
        rows = CausalRows(self._framing, columns)
        return plan, CausalBuilder(rows, self._max_len, self._multiple)

    def _epoch_tokens(self) -> int:
        table = self._split.classes
        lengths = causal_lengths(self._framing, *table[:, 1:-1].T)
        return int(lengths.clip(0, self._max_len) @ table[:, -1])

    def _remade(self, split: Split, options: Mapping[str, Any]) -> Self:
        return super()._remade(split, {"bos": False, **options})

    def _options(self) -> dict[str, Any]:
        bos = changed(bos=self._framing.bos is not None)
        return {**self._batch_options(), "max_len": self._max_len, **bos}
