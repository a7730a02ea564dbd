"""CausalLoader: padded batches for causal language models."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Unpack

import numpy as np

from loaders.batches.builder import Builder
from loaders.batches.causal import CausalBuilder
from loaders.batches.causal_rows import (
    CausalRows,
    causal_framing,
    causal_lengths,
    is_plain_text,
    unused_causal_options,
)
from loaders.batches.chunks import Chunking, may_need_chunks
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.plans.plan import EpochPlan
from loaders.runtime.making import or_mix
from loaders.runtime.options import Common, changed, optional_boolean, optional_int
from loaders.runtime.row_loader import RowLoader
from loaders.runtime.usable_rows import checked_overlong, usable_causal_rows
from loaders.split import Split


class CausalLoader(RowLoader):
    """A row for each text, conversation or pair: `input_ids`, `attention_mask` and `labels`.

    Give `max_tokens` (rows times the longest row) or `batch_size`. docs/loaders.md describes
    every option.
    """

    _token_bytes = 24
    _unsaved_values: ClassVar[Mapping[str, Any]] = {"bos": False, "chunk": False}

    @or_mix
    def __init__(
        self,
        split: Split,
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
        super().__init__(
            split, max_tokens, batch_size, bucket, max_rows, pad_to_multiple_of, **common
        )
        self._framing = framing = causal_framing(
            split, optional_boolean("bos", bos), "CausalLoader"
        )
        self._max_len = max_len = self._checked_max_len(max_len, 2)
        self._overlong = checked_overlong(overlong)
        self._chunking = self._checked_chunking(optional_boolean("chunk", chunk))
        rows = CausalRows(framing, self._columns(None))
        self._use(usable_causal_rows(split, rows, "max_len", max_len, self._overlong))
        self._classify(np.zeros(len(split.groups), np.int64))

    def _checked_chunking(self, chunk: bool | None) -> Chunking | None:
        split, max_len = self._split, self._max_len
        if not is_plain_text(split):
            if chunk is not None:
                raise InputError(
                    "chunk is for plain text, as a chunk of a pair or a conversation would lack "
                    "its question. Leave it out, and pass overlong='truncate' or overlong='drop'."
                )
            return None
        if self._overlong:
            raise InputError(
                "overlong is for pairs and conversations, and a long text is chunked. Leave it "
                "out. To keep only the start of each text, pass chunk=False."
            )
        if not (may_need_chunks([split], max_len) if chunk is None else chunk):
            return None
        if max_len is None:
            raise InputError("chunk needs max_len, the length of a chunk.")
        # What is shared out is the labels: all of a row but its first token.
        return Chunking(max_len - 1, len(split), extra=self._framing.count - 1)

    @classmethod
    def _mix_arguments(cls, splits: Sequence[Split], arguments: dict[str, Any]) -> dict[str, Any]:
        texts = [split for split in splits if is_plain_text(split)]
        if not texts or arguments.get("chunk") is not None:
            return arguments
        max_len = optional_int("max_len", arguments.get("max_len"), 2)
        return arguments | {"chunk": may_need_chunks(texts, max_len)}

    @classmethod
    def _unused_options(cls, split: Split) -> set[str]:
        return unused_causal_options(split)

    def _widths(self, table: Array) -> tuple[Array, Array, Array]:
        lengths = causal_lengths(self._framing, *table[:, 1:-1].T)
        widths = self._rounded(lengths.clip(1, self._max_len))
        return widths, widths, 0 * widths

    def _epoch(self, epoch: int) -> tuple[EpochPlan, Builder]:
        plan, columns = self._plan(epoch)
        rows = CausalRows(self._framing, columns)
        return plan, CausalBuilder(rows, self._max_len, self._multiple, self._chunking)

    def _epoch_tokens(self) -> int:
        table = self._class_table()
        lengths = causal_lengths(self._framing, *table[:, 1:-1].T)
        return int(lengths.clip(0, self._max_len) @ table[:, -1])

    def _pieces(self, builder: Builder, rows: Array) -> tuple[Array, Array, Array, Array]:
        assert isinstance(builder, CausalBuilder)
        return builder.stretches(rows)

    def _options(self) -> dict[str, Any]:
        return {
            **self._batch_options(),
            "max_len": self._max_len,
            **changed(bos=self._framing.bos is not None, chunk=self._chunking is not None),
            **changed(overlong=self._overlong == "drop" and "drop"),
        }
