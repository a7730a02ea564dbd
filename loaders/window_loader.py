"""WindowLoader: batches for models that read a long document block by block."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Literal, Self, Unpack

import numpy as np

from loaders.batches.separators import Separators
from loaders.batches.window import WindowBuilder, WindowLayout
from loaders.errors import InputError
from loaders.format.schema import TEXT
from loaders.mix import Mix
from loaders.plans.excerpts import Excerpts
from loaders.plans.window_rows import Extent, UsableRows
from loaders.runtime.batching import Batching, Options, Role
from loaders.runtime.loader import Loader
from loaders.runtime.notices import refuse
from loaders.runtime.options import Common, int_at_least, optional_int
from loaders.split import Split

_MOST_LOST_IN_TRAINING = 0.01  # the share of tokens from which `tail` must be given


class WindowLoader(Loader):
    """Batches of `tokens`, shaped [batch, blocks, seq_len + 1]; a window never crosses documents.

    docs/loaders.md describes every option.
    """

    def __init__(
        self,
        split: Split | Mix,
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
        if tail not in (None, "pad", "drop"):
            raise InputError(f"tail={tail!r}: give 'pad', 'drop' or None.")
        if sample not in ("tokens", "documents"):
            raise InputError(f"sample={sample!r}: give 'tokens' or 'documents'.")
        blocks = int_at_least("blocks", blocks, 1)
        options = WindowOptions(
            batch_size=int_at_least("batch_size", batch_size, 1),
            seq_len=int_at_least("seq_len", seq_len, 1),
            blocks=blocks,
            max_blocks=optional_int("max_blocks", max_blocks, blocks),
            sep_padding=sep_padding,
            sample=sample,
            tail=tail,
        )
        super().__init__(split, options, **common)


@dataclass(frozen=True, kw_only=True)
class WindowOptions(Options):
    LOADER = "WindowLoader"
    HAS_FIXED_SHAPE = True

    batch_size: int
    seq_len: int
    blocks: int = 1
    max_blocks: int | None = None
    sep_padding: bool | Mapping[str, float] | None = None
    sample: str = "tokens"
    tail: str | None = None

    def resolved(self, splits: Sequence[Split], train: bool) -> Self:
        options = super().resolved(splits, train)
        _require_plain_text(splits[0])
        separators = Separators.of(self.sep_padding, splits[0], self.seq_len)
        sep_padding = asdict(separators) if separators else None
        return replace(options, sep_padding=sep_padding)

    def saved(self) -> dict[str, Any]:
        """A loader that was not refused without `tail` drops what fills no window."""
        return super().saved() | {"tail": self.tail if self.tail == "pad" else None}

    def batching(self, split: Split, role: Role) -> Batching:
        _require_plain_text(split)
        separators, pads = Separators.of(self.sep_padding, split, self.seq_len), self.tail == "pad"
        shape = WindowLayout(self.seq_len, self.blocks, separators, pads)
        limit = self.max_blocks and self.max_blocks * self.seq_len + 1
        layout = Excerpts(
            extent=Extent(np.copy, limit=limit, overlap=1, is_divisible=True),
            shuffle=bool(self.shuffle),
            unit_tokens=None if pads else shape.width - 1,
            width=shape.width,
            stride=shape.stride,
            pads=pads,
            train=role.train,
        )
        table = split.classes  # A listed view reads its lengths here, and not in the first epoch.
        if self.sample == "documents":
            step, share = layout.sampled_by_document(table)
            layout = replace(layout, step=step, share=share)
        if self.tail is None:
            _require_little_loss(split, layout)
        return Batching(
            layout,
            UsableRows(split),
            partial(WindowBuilder, shape, split.tokenizers[TEXT].pad_id),
            batch_bytes=self.batch_size * (shape.width * (20 if separators or pads else 4) + 120),
            batch_spans=self.batch_size,
            row_labels=layout.unit_tokens,
        )


def _require_plain_text(split: Split) -> None:
    if split.drawing:
        raise InputError(
            "A window is full of stored tokens, and has no room for what a transform adds. Use "
            "PackedLoader or CausalLoader, or the plain split."
        )
    if split.columns != (TEXT,) or split.rows.schema.is_chat:
        rows = "conversations" if split.rows.schema.is_chat else "pairs"
        raise InputError(
            f"WindowLoader reads plain text, but the rows of {split.name} are {rows}. A window "
            f"would train on their questions and prompts too. Use PackedLoader or CausalLoader."
        )


def _require_little_loss(split: Split, layout: Excerpts) -> None:
    """Refuse if evaluation would leave out any token, or training a share that matters."""
    lengths, counts = split.classes[:, 1], split.classes[:, -1]
    labels, is_short = layout.labels(lengths), layout.counts(lengths) == 0
    total, lost = int(labels @ counts), layout.left_out(split.classes)
    if layout.train and layout.share is not None:  # windows may then start anywhere
        lost = int(labels[is_short] @ counts[is_short])
    if lost and (not layout.train or lost >= _MOST_LOST_IN_TRAINING * total):
        refuse(
            f"{lost:,} of the {total:,} tokens to predict in {split.name} ({lost / total:.1%}) "
            f"fill no window of {layout.width:,}, and {counts[is_short].sum():,} of its "
            f"{len(split):,} documents are too short for one. Pass tail='pad' to give them "
            f"padded windows and `labels`, or tail='drop' to leave them out."
        )
