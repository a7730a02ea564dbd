"""PackedLoader: batches of one shape for causal language models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self, Unpack

from loaders.batches.builder import Arrays, Builder
from loaders.batches.causal_rows import (
    CausalRows,
    causal_extent,
    causal_framing,
    is_plain_text,
    shared_bos,
)
from loaders.batches.drawn import DrawnRows
from loaders.batches.packed import PackedBuilder, PackedLayout
from loaders.batches.padding import Framing
from loaders.batches.row_columns import RowColumns
from loaders.batches.static import StaticShape
from loaders.errors import InputError
from loaders.format.schema import TEXT
from loaders.mix import Mix
from loaders.plans.cut_stream import CutStream
from loaders.plans.fitted_rows import FittedRows
from loaders.plans.layout import Layout
from loaders.plans.window_rows import UsableRows
from loaders.runtime.batching import Batching, Options, Role
from loaders.runtime.loader import Loader
from loaders.runtime.notices import refuse, warn
from loaders.runtime.options import Common, boolean, int_at_least, optional_boolean
from loaders.runtime.usable_rows import checked_overlong, saved_overlong, usable_causal_rows
from loaders.split import Split
from loaders.transforms.budget import Budget
from loaders.views.view import View

_LEAST_FILLED = 0.6  # of a row, below which the room for transforms is warned of


class PackedLoader(Loader):
    """Texts, conversations or pairs, packed into rows of `seq_len`: `input_ids` and `labels`.

    Text to train on is cut into full rows. By default all else is packed whole and kept apart.
    docs/loaders.md describes every option.
    """

    _options: "PackedOptions"

    def __init__(
        self,
        split: Split | Mix,
        *,
        batch_size: int,
        seq_len: int,
        with_positions: bool = False,
        with_documents: bool | None = None,
        shift: bool = False,
        static: bool = False,
        bos: bool | None = None,
        cut: bool | None = None,
        isolate: bool | None = None,
        overlong: Literal["truncate", "drop"] | None = None,
        **common: Unpack[Common],
    ) -> None:
        options = PackedOptions(
            batch_size=int_at_least("batch_size", batch_size, 1),
            seq_len=int_at_least("seq_len", seq_len, 1),
            with_positions=boolean("with_positions", with_positions),
            with_documents=optional_boolean("with_documents", with_documents),
            shift=boolean("shift", shift),
            static=boolean("static", static),
            bos=optional_boolean("bos", bos),
            cut=optional_boolean("cut", cut),
            isolate=optional_boolean("isolate", isolate),
            overlong=checked_overlong(overlong),
        )
        super().__init__(split, options, **common)
        setup = self._setup
        for name, source, batching in zip(setup.names, setup.splits, setup.batchings, strict=True):
            if self._options.cut and 0 < (tokens := _tokens(source, batching.layout)) < seq_len:
                report = refuse if cut is None and not setup.mix else warn
                report(
                    f"{f'Source {name!r}' if setup.mix else name} has {tokens:,} tokens, too few "
                    f"for one row of seq_len={seq_len:,}, so it gives no batch. Lower seq_len, or "
                    f"pass cut=False to pad the row."
                )


@dataclass(frozen=True, kw_only=True)
class PackedOptions(Options):
    LOADER = "PackedLoader"
    HAS_FIXED_SHAPE = True
    UNSAVED = Options.UNSAVED | {"with_positions", "with_documents", "shift", "static"}
    KEEPING_SLOTS = Options.KEEPING_SLOTS | {"isolate"}

    batch_size: int
    seq_len: int
    with_positions: bool = False
    with_documents: bool | None = None
    shift: bool = False
    static: bool = False
    bos: bool | None = None
    cut: bool | None = None
    isolate: bool | None = None
    overlong: str | None = None

    def resolved(self, splits: Sequence[Split], train: bool) -> Self:
        """Unless they are given, only plain text to train on is cut and not kept apart."""
        is_text = all(map(is_plain_text, splits))
        is_drawn = any(split.drawing for split in splits)
        if self.cut and is_drawn:
            raise InputError(
                "cut=True fills each row with stored tokens, and leaves no room for what a "
                "transform adds. Leave cut out: long texts then go on in further rows."
            )
        cut = is_text and train and not is_drawn if self.cut is None else self.cut
        isolate = not (is_text and train) if self.isolate is None else self.isolate
        int_at_least("seq_len", self.seq_len, 1 if cut else 2)
        if self.overlong and (cut or is_text):
            raise InputError(
                "overlong is for pairs and conversations that are packed whole. Plain text, and "
                "any row with cut=True, goes on in the next row. Leave overlong out."
            )
        options = replace(super().resolved(splits, train), bos=shared_bos(splits, self.bos))
        return replace(options, cut=cut, isolate=isolate)

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"overlong": saved_overlong(self.overlong)}

    def finishing(self, splits: Sequence[Split]) -> Callable[[Arrays], Arrays] | None:
        if not self.static:
            return None
        return StaticShape.of(splits, self.batch_size, self.seq_len, bool(self.cut)).filled

    def batching(self, split: Split, role: Role) -> Batching:
        framing, seq_len = causal_framing(split, self.bos, self.LOADER), self.seq_len
        is_text, usable, shuffle = is_plain_text(split), UsableRows(split), bool(self.shuffle)
        layout: Layout
        budget = None
        if self.cut:
            layout = CutStream(
                extent=causal_extent(framing, None, overlap=0, is_divisible=True),
                shuffle=shuffle,
                step=seq_len,
                reach=seq_len,
                unit_tokens=seq_len,
                added=framing.count if split.columns == (TEXT,) else None,
            )
        else:
            rows = CausalRows(framing, RowColumns.of(split.rows))
            usable = usable_causal_rows(split, rows, "seq_len", seq_len, self.overlong)
            limit = None if is_text else seq_len  # only plain text goes on in a later row
            extent = causal_extent(framing, limit, overlap=1, is_divisible=is_text)
            piece = seq_len
            if split.drawing:
                budget = Budget(split.drawing, extent.whole, seq_len, role.train)
                piece = budget.longest_text() + framing.count if is_text else seq_len
            layout = FittedRows(
                extent=extent, shuffle=shuffle, growth=budget, width=seq_len, piece=piece
            )

        isolate = bool(self.isolate)
        packed = PackedLayout(
            seq_len=seq_len,
            cut=bool(self.cut),
            isolate=isolate,
            with_positions=self.with_positions,
            with_documents=isolate if self.with_documents is None else self.with_documents,
            shift=self.shift,
        )
        mean_length = max(_tokens(usable.view, layout) // max(len(usable.view), 1), 1)
        has_even_labels = is_text and self.cut and not (isolate or self.shift)
        builder: Callable[[RowColumns], Builder] = partial(_builder, packed, framing)
        if budget:
            builder = DrawnRows(budget, layout.extent, split.group_of, builder)
            _warn_of_padding(budget, usable.view, layout)
        return Batching(
            layout,
            usable,
            builder,
            batch_bytes=int(self.batch_size * seq_len * packed.token_bytes(mean_length, is_text)),
            batch_spans=self.batch_size * (1 + seq_len / mean_length),
            row_labels=seq_len - 1 if has_even_labels else None,
        )


def _warn_of_padding(budget: Budget, view: View, layout: Layout) -> None:
    """Warn if rows will be mostly padding, as each document has room for its longest draws."""
    mean, most = (
        layout.extent.used(*table[:, 1:-1].T) @ table[:, -1]
        for table in (budget.mean(view.classes), budget.most(view.classes))
    )
    if mean < _LEAST_FILLED * most:
        warn(
            f"The transforms need so much room that {1 - mean / most:.0%} of each row will be "
            f"padding. If few rows need it, as with Casing(upper=0.05), mix the plain split with "
            f"one that transforms every row."
        )


def _tokens(view: View, layout: Layout) -> int:
    return int(layout.extent.used(*view.classes[:, 1:-1].T) @ view.classes[:, -1])


def _builder(layout: PackedLayout, framing: Framing, columns: RowColumns) -> PackedBuilder:
    return PackedBuilder(layout, CausalRows(framing, columns))
