"""MaskedLoader: batches for masked language models."""

from typing import Any, Unpack

import numpy as np

from loaders.batches.builder import Builder
from loaders.batches.chunks import Chunking
from loaders.batches.collate import Collate, mask_key
from loaders.batches.masked import MaskedBuilder, MaskedLayout
from loaders.batches.padding import Framing
from loaders.batches.row_columns import RowColumns, require_columns, special_id
from loaders.batches.words import WordMarks
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.plans.plan import EpochPlan, cut_by_rows
from loaders.plans.stream import Stream
from loaders.runtime.chunk_plans import ChunkPlanner
from loaders.runtime.making import or_mix
from loaders.runtime.options import Common, boolean, changed, number_between, optional_boolean
from loaders.runtime.row_loader import RowLoader
from loaders.runtime.window_classes import WindowClasses
from loaders.split import Split


class MaskedLoader(RowLoader):
    """Batches of `input_ids`, `attention_mask` and `labels`, as Hugging Face's models take them.

    Give `max_tokens` (rows times the longest row) or `batch_size`. docs/loaders.md describes
    every option.
    """

    _token_bytes = 16
    _counts_labels = False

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
        self.collate = Collate(layout, self._seed, self._train)
        self._chunking, table = None, split.classes
        if chunk and layout.max_len:
            self._chunking = Chunking(layout.max_len - framing.count, len(split))
            table = self._chunking.classes(table)
        elif chunk is None:
            cure = "Pass chunk=True to make several rows of each, or chunk=False to cut them."
            self._warn_of_cuts(table[:, 1] + framing.count, layout.max_len, cure)
        self._classify(np.zeros(len(split.groups), np.int64), table)

    def _widths(self, table: Array) -> tuple[Array, Array, Array]:
        widths = np.maximum(self._layout.lengths(table[:, 1]), self._layout.width or 0)
        widths = self._rounded(widths)
        return widths, widths, 0 * widths

    def _epoch(self, epoch: int) -> tuple[EpochPlan, Builder]:
        plan, columns = (
            self._chunk_plan(epoch, self._chunking) if self._chunking else self._plan(epoch)
        )
        key = mask_key(self._seed, epoch, self._train)
        return plan, MaskedBuilder(self._layout, columns, key, chunking=self._chunking)

    def _chunk_plan(self, epoch: int, chunking: Chunking) -> tuple[EpochPlan, RowColumns]:
        split, batching = self._split, self._batching
        if batching.shuffle or batching.by_length:
            windows = self._windows(epoch, in_order=False)
            classes = WindowClasses(split, windows)
            planner = ChunkPlanner(classes, chunking, batching, epoch, self._classes_of)
            return planner.plan(), self._columns(windows)
        columns = self._columns(None)
        lengths = columns.ids[TEXT].lengths
        stream = Stream(len(split), lambda own: chunking.counts(lengths(columns.stored(own))), None)

        def in_file_order(slots: Array) -> Array:
            pieces = stream.pieces(slots, 1)
            return chunking.join(pieces.documents, pieces.skips)

        assert batching.batch_size
        slots = self._classes.counts.sum(keepdims=True)
        bounds = cut_by_rows(slots, batching.batch_size, batching.drop_last, None)
        return EpochPlan(bounds, in_file_order), columns

    def _epoch_tokens(self) -> int:
        table = (
            self._chunking.classes(self._split.classes) if self._chunking else self._split.classes
        )
        return int(self._layout.lengths(table[:, 1]) @ table[:, -1])

    def _has_pieces(self) -> bool:
        return self._chunking is not None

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
