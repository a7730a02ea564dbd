"""PackedLoader: batches for causal language models."""

import warnings
from typing import Any, Unpack

from loaders.batches.builder import Builder
from loaders.batches.packed import LONG, PackedBuilder
from loaders.batches.row_columns import require_columns
from loaders.format.columns import Array
from loaders.plans.plan import EpochPlan
from loaders.runtime.document_loader import DocumentLoader
from loaders.runtime.options import Common, boolean, int_at_least
from loaders.split import Split
from loaders.views.parts import ViewParts


class PackedLoader(DocumentLoader):
    """Documents joined by EOS and cut into rows of `seq_len`: `input_ids` and `labels`.

    docs/loaders.md describes every option.
    """

    def __init__(
        self,
        split: Split,
        *,
        batch_size: int,
        seq_len: int,
        with_positions: bool = False,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(split, **common)
        require_columns(split, "PackedLoader", "text")
        self._batch_size = int_at_least("batch_size", batch_size, 1)
        self._seq_len = int_at_least("seq_len", seq_len, 1)
        self._with_positions = boolean("with_positions", with_positions)
        self._eos = split.tokenizers["text"].eos_id
        tokens = int((split.classes[:, 1] + 1) @ split.classes[:, -1])
        self._rows = tokens // self._seq_len
        piece = max(1, min(tokens // max(len(split), 1), self._seq_len))
        token_bytes = 3 + 4 * (piece < LONG) + 12 * self._with_positions + 200 / piece
        self._batch_bytes = int(self._batch_size * self._seq_len * token_bytes)
        if not self._rows:
            warnings.warn(
                f"{split.name} has {tokens:,} tokens, too few for one row of seq_len={seq_len:,}, "
                f"so it gives no batch.",
                stacklevel=2,
            )

    def _measure(self, lengths: Array) -> Array:
        return lengths + 1

    def _part_measure(self, parts: ViewParts, part: int) -> int:
        if not parts.is_whole[part]:
            return super()._part_measure(parts, part)
        return int(parts.rows.segments.tokens[parts.segments[part]] + parts.counts[part])

    def _epoch(self, epoch: int) -> tuple[EpochPlan, Builder]:
        plan, stream, columns = self._stream(epoch, self._seq_len, self._seq_len)
        return plan, PackedBuilder(columns, stream, self._seq_len, self._eos, self._with_positions)

    def _options(self) -> dict[str, Any]:
        return {"batch_size": self._batch_size, "seq_len": self._seq_len}
