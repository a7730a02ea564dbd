"""WindowLoader: batches for models that read a long document block by block."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Literal, Unpack

from loaders.batches.builder import Builder
from loaders.batches.row_columns import require_columns
from loaders.batches.separators import Separators
from loaders.batches.window import WindowBuilder, WindowLayout
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.plans.keys import derive
from loaders.plans.plan import EpochPlan
from loaders.runtime.document_loader import DocumentLoader
from loaders.runtime.making import or_mix
from loaders.runtime.notices import warn
from loaders.runtime.options import Common, int_at_least, optional_int
from loaders.split import Split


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
        **common: Unpack[Common],
    ) -> None:
        super().__init__(split, **common)
        require_columns(split, "WindowLoader", "text")
        if split.rows.schema.is_chat:
            warn(
                f"The {len(split):,} rows of {split.name} are conversations, and a window does not "
                "say which tokens are the assistant's. To learn only those, use PackedLoader."
            )
        if sample not in ("tokens", "documents"):
            raise InputError(f"sample={sample!r}: give 'tokens' or 'documents'.")
        self._sample, self._batch_size = sample, int_at_least("batch_size", batch_size, 1)
        seq_len, blocks = int_at_least("seq_len", seq_len, 1), int_at_least("blocks", blocks, 1)
        max_blocks = optional_int("max_blocks", max_blocks, blocks)
        separators = Separators.of(sep_padding, split, seq_len)
        self._layout = layout = WindowLayout(seq_len, blocks, max_blocks, separators)
        self._batch_bytes = self._batch_size * (layout.width * (20 if separators else 4) + 120)

        windows, counts = layout.windows(split.classes[:, 1]), split.classes[:, -1]
        self._rows, documents = int(windows @ counts), int(counts[windows > 0].sum())
        if documents < len(split):
            warn(
                f"{len(split) - documents:,} of the {len(split):,} documents of {split.name} are "
                f"too short for a window of {layout.width:,} tokens, and are left out. A smaller "
                f"seq_len or fewer blocks would keep more."
            )
        # Sampled by documents, each measures `_share` in a stream where a row measures `_unit`.
        # The cap on the unit keeps the stream's length within 64 bits.
        self._unit = max(1, min(documents, 1 << 20)) if sample == "documents" else 1
        self._share = -(-self._rows * self._unit // max(documents, 1))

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
            shifted=self._train and self._shuffle,
            key=derive(self._seed, epoch if self._train else 0, "windows"),
        )
        return plan, builder

    def _epoch_tokens(self) -> int:
        return self._rows * (self._layout.width - 1)

    def _row_labels(self) -> int:
        return self._layout.width - 1

    def _left_out(self) -> int:
        classes = self._split.classes
        labels = int((classes[:, 1] - 1).clip(0) @ classes[:, -1])
        return max(labels - self._rows * self._layout.stride, 0)

    def _pieces(self, builder: Builder, rows: Array) -> tuple[Array, Array, Array, Array]:
        assert isinstance(builder, WindowBuilder)
        return builder.stretches(rows)

    def _options(self) -> dict[str, Any]:
        layout = asdict(self._layout)
        layout["sep_padding"] = layout.pop("separators")
        return {"batch_size": self._batch_size, "sample": self._sample, **layout}
