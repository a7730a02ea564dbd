"""WindowLoader: batches for models that read a long document block by block."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Literal, Unpack

from loaders.batches.builder import Builder
from loaders.batches.separators import Separators
from loaders.batches.window import WindowBuilder, WindowLayout
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.plans.keys import derive
from loaders.plans.plan import EpochPlan
from loaders.runtime.document_loader import DocumentLoader
from loaders.runtime.making import or_mix
from loaders.runtime.notices import refuse
from loaders.runtime.options import Common, changed, int_at_least, optional_int
from loaders.split import Split

_MOST_LOST_IN_TRAINING = 0.01  # the share of tokens from which `tail` must be given


class WindowLoader(DocumentLoader):
    """Batches of `tokens`, shaped [batch, blocks, seq_len + 1]; a window never crosses documents.

    docs/loaders.md describes every option.
    """

    @or_mix
    def __init__(
        self,
        split: Split,
        *,
        batch_size: int,
        seq_len: int,
        blocks: int = 1,
        max_blocks: int | None = None,
        sep_padding: bool | Mapping[str, float] = False,
        sample: Literal["tokens", "documents"] = "tokens",
        tail: Literal["pad", "drop"] | None = None,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(split, **common)
        if split.columns != (TEXT,) or split.rows.schema.is_chat:
            rows = "conversations" if split.rows.schema.is_chat else "pairs"
            raise InputError(
                f"WindowLoader reads plain text, but the rows of {split.name} are {rows}. A window "
                f"would train on their questions and prompts too. Use PackedLoader or CausalLoader."
            )
        if tail not in (None, "pad", "drop"):
            raise InputError(f"tail={tail!r}: give 'pad', 'drop' or None.")
        if sample not in ("tokens", "documents"):
            raise InputError(f"sample={sample!r}: give 'tokens' or 'documents'.")
        self._sample, self._batch_size = sample, int_at_least("batch_size", batch_size, 1)
        seq_len, blocks = int_at_least("seq_len", seq_len, 1), int_at_least("blocks", blocks, 1)
        max_blocks = optional_int("max_blocks", max_blocks, blocks)
        separators = Separators.of(sep_padding, split, seq_len)
        self._layout = layout = WindowLayout(seq_len, blocks, max_blocks, separators, tail == "pad")
        self._batch_bytes = self._batch_size * (
            layout.width * (20 if separators or layout.pads else 4) + 120
        )

        windows, counts = layout.windows(split.classes[:, 1]), split.classes[:, -1]
        self._rows, documents = int(windows @ counts), int(counts[windows > 0].sum())
        if tail is None:
            self._require_little_loss()
        # Sampled by documents, each measures `_share` in a stream where a row measures `_unit`.
        # The cap on the unit keeps the stream's length within 64 bits.
        self._unit = max(1, min(documents, 1 << 20)) if sample == "documents" else 1
        self._share = -(-self._rows * self._unit // max(documents, 1))

    def _require_little_loss(self) -> None:
        """Refuse if evaluation would leave out any token, or training a share that matters."""
        layout, split = self._layout, self._split
        lengths, counts = split.classes[:, 1], split.classes[:, -1]
        labels, is_short = layout.labels(lengths), layout.windows(lengths) == 0
        total, lost = int(labels @ counts), self._left_out()
        if self._train and self._sample == "documents":  # windows may then start anywhere
            lost = int(labels[is_short] @ counts[is_short])
        if lost and (not self._train or lost >= _MOST_LOST_IN_TRAINING * total):
            refuse(
                f"{lost:,} of the {total:,} tokens to predict in {split.name} ({lost / total:.1%}) "
                f"fill no window of {layout.width:,}, and {counts[is_short].sum():,} of its "
                f"{len(split):,} documents are too short for one. Pass tail='pad' to give them "
                f"padded windows and `labels`, or tail='drop' to leave them out."
            )

    def _measure(self, *sides: Array) -> Array:
        windows = self._layout.windows(*sides)
        return windows if self._sample == "tokens" else (windows > 0) * self._share

    def _epoch(self, epoch: int) -> tuple[EpochPlan, Builder]:
        plan, stream, columns = self._stream(epoch, self._unit, 1)
        builder = WindowBuilder(
            self._layout,
            columns,
            self._split.tokenizers["text"].pad_id,
            stream,
            self._unit,
            anywhere=self._sample == "documents",
            shifted=self._train and self._shuffle and not self._layout.pads,
            key=derive(self._seed, epoch if self._train else 0, "windows"),
        )
        return plan, builder

    def _epoch_tokens(self) -> int:
        if self._layout.pads:
            return self._labels()
        return self._rows * (self._layout.width - 1)

    def _row_labels(self) -> int | None:
        return None if self._layout.pads else self._layout.width - 1

    def _labels(self) -> int:
        classes = self._split.classes
        return int(self._layout.labels(classes[:, 1]) @ classes[:, -1])

    def _left_out(self) -> int:
        return max(self._labels() - self._rows * self._layout.stride, 0)

    def _pieces(self, builder: Builder, rows: Array) -> tuple[Array, Array, Array, Array]:
        assert isinstance(builder, WindowBuilder)
        return builder.stretches(rows)

    def _options(self) -> dict[str, Any]:
        layout = asdict(self._layout)
        layout["sep_padding"] = layout.pop("separators")
        layout |= changed(tail=layout.pop("pads") and "pad")
        return {"batch_size": self._batch_size, "sample": self._sample, **layout}
