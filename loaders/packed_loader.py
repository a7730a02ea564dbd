"""PackedLoader: batches of one shape for causal language models."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, Unpack

import numpy as np

from loaders.batches.builder import Arrays, Builder
from loaders.batches.causal_rows import (
    CausalRows,
    causal_framing,
    causal_lengths,
    is_plain_text,
    unused_causal_options,
)
from loaders.batches.packed import PackedBuilder, PackedLayout
from loaders.batches.padding import cut_to
from loaders.batches.row_columns import RowColumns
from loaders.batches.static import StaticShape
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.plans.kept import Kept
from loaders.plans.keys import derive
from loaders.plans.lazy_bounds import RunningBounds
from loaders.plans.plan import EpochPlan
from loaders.plans.stream import CutPacking, Packing
from loaders.plans.whole_rows import WholeRowPacking, WholeRows
from loaders.runtime.device import Batch
from loaders.runtime.document_loader import DocumentLoader
from loaders.runtime.making import or_mix
from loaders.runtime.notices import refuse, warn
from loaders.runtime.options import Common, boolean, changed, int_at_least, optional_boolean
from loaders.runtime.usable_rows import checked_overlong, usable_causal_rows
from loaders.runtime.window_classes import WindowClasses
from loaders.split import Split
from loaders.views.parts import ViewParts


class PackedLoader(DocumentLoader):
    """Texts, conversations or pairs, packed into rows of `seq_len`: `input_ids` and `labels`.

    Text to train on is cut into full rows. By default all else is packed whole and kept apart.
    docs/loaders.md describes every option.
    """

    _unsaved_values: ClassVar[Mapping[str, Any]] = {"bos": False, "cut": True, "isolate": False}

    @or_mix
    def __init__(
        self,
        split: Split,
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
        super().__init__(split, **common)
        self._batch_size = int_at_least("batch_size", batch_size, 1)
        is_text = is_plain_text(split)
        cuts, isolate = _cut_and_isolate([split], cut, isolate)
        with_documents = optional_boolean("with_documents", with_documents)
        self._layout = layout = PackedLayout(
            seq_len=int_at_least("seq_len", seq_len, 1 if cuts else 2),
            cut=cuts,
            isolate=isolate,
            with_positions=boolean("with_positions", with_positions),
            with_documents=isolate if with_documents is None else with_documents,
            shift=boolean("shift", shift),
            truncates=not (cuts or is_text or self._keeps_every_row),
        )
        self._static = _static_shape([split], static, self._batch_size, layout.seq_len, cuts)
        self._framing = causal_framing(split, optional_boolean("bos", bos), "PackedLoader")
        self._overlong = checked_overlong(overlong)
        if overlong and (cuts or is_text):
            raise InputError(
                "overlong is for pairs and conversations that are packed whole. Plain text, and "
                "any row with cut=True, goes on in the next row. Leave overlong out."
            )
        if not cuts:
            rows = CausalRows(self._framing, self._columns(None))
            usable = usable_causal_rows(split, rows, "seq_len", layout.seq_len, self._overlong)
            self._use(usable, truncates_plan=True)
        table = self._usable.view.classes
        self._stream_length = tokens = int(self._measure(*table[:, 1:-1].T) @ table[:, -1])
        self._rows = tokens // layout.seq_len
        token_bytes = layout.token_bytes(tokens // max(len(split), 1), is_text)
        self._batch_bytes = int(self._batch_size * layout.seq_len * token_bytes)
        if cuts and tokens and not self._rows:
            report = refuse if cut is None else warn
            report(
                f"{split.name} has {tokens:,} tokens, too few for one row of seq_len={seq_len:,}, "
                f"so it gives no batch. Lower seq_len, or pass cut=False to pad the row."
            )

    @classmethod
    def _mix_arguments(cls, splits: Sequence[Split], arguments: dict[str, Any]) -> dict[str, Any]:
        cut, isolate = _cut_and_isolate(splits, arguments.get("cut"), arguments.get("isolate"))
        shared = arguments | {"cut": cut, "isolate": isolate}
        if {"static", "batch_size", "seq_len"} <= arguments.keys():
            rows = int_at_least("batch_size", arguments["batch_size"], 1)
            seq_len = int_at_least("seq_len", arguments["seq_len"], 1 if cut else 2)
            shared["static"] = (
                _static_shape(splits, arguments["static"], rows, seq_len, cut) or False
            )
        return shared

    @classmethod
    def _unused_options(cls, split: Split) -> set[str]:
        return unused_causal_options(split)

    def _batches(self, chunks: Iterable[list[Arrays]]) -> Iterator[Batch]:
        if shape := self._static:
            chunks = (list(map(shape.filled, chunk)) for chunk in chunks)
        return super()._batches(chunks)

    def _measure(self, *sides: Array) -> Array:
        limit = self._layout.seq_len if self._layout.truncates else None
        return cut_to(causal_lengths(self._framing, *sides), limit)

    def _part_measure(self, parts: ViewParts, part: int) -> int:
        if not parts.is_whole[part] or self._split.columns != (TEXT,):
            return super()._part_measure(parts, part)
        tokens = parts.rows.segments.tokens[parts.segments[part]]
        return int(tokens + self._framing.count * parts.counts[part])

    def _epoch(self, epoch: int) -> tuple[EpochPlan, Builder]:
        packing: Packing
        if self._layout.cut:
            seq_len = self._layout.seq_len
            plan, stream, columns = self._stream(epoch, seq_len, seq_len)
            packing = CutPacking(stream, seq_len)
        else:
            plan, packing, columns = self._whole_rows(epoch)
        return plan, PackedBuilder(self._layout, CausalRows(self._framing, columns), packing)

    def _whole_rows(self, epoch: int) -> tuple[EpochPlan, Packing, RowColumns]:
        windows = self._windows(epoch, in_order=False)
        classes = WindowClasses(self._usable, windows)

        def rows_of(window: int) -> WholeRows:
            table, ordered = classes.of(window)
            key = derive(self._seed, epoch, "packs", window) if self._shuffle else None
            lengths = self._measure(*table[:, 1:-1].T)
            return WholeRows(lengths, table[:, -1], ordered, self._layout.seq_len, key)

        packing = WholeRowPacking(len(classes), rows_of)
        bounds = RunningBounds(packing.edges, self._batch_size, self._drop_last)
        plan = classes.following(EpochPlan(bounds, packing.shuffled), packing.edges)
        return plan, packing, self._columns(windows)

    def _epoch_tokens(self) -> int:
        return self._stream_length - self._left_out()

    def _row_labels(self) -> int | None:
        layout, is_text = self._layout, is_plain_text(self._split)
        is_even = is_text and layout.cut and not (layout.isolate or layout.shift)
        return layout.seq_len - 1 if is_even else None

    def _left_out(self) -> int:
        return self._kept_length() % self._layout.seq_len if self._layout.cut else 0

    def _pieces(self, builder: Builder, rows: Array) -> tuple[Array, Array, Array, Array]:
        assert isinstance(builder, PackedBuilder)
        return builder.stretches(rows)

    def _is_cut_stream(self) -> bool:
        return self._layout.cut

    def _places_after(self, epoch: int, rows: int) -> Kept:
        seq_len, kept = self._layout.seq_len, self._places or Kept.everything()
        if not rows:
            return kept
        plan, stream, _ = self._stream(epoch, seq_len, seq_len)
        # All rows of earlier blocks are taken, and some of the last one's.
        first, starts = (
            -(-int(stream.block_of(np.array([(rows - 1) * seq_len]))[0][0]) // seq_len),
            [np.array([0])],
        )
        starts += [
            taken for _, taken in plan.in_stretches(np.array([first]), np.array([rows - first]))
        ]
        sizes = np.append(first, np.ones(rows - first, np.int64))
        return kept.without(np.concatenate(starts) * seq_len, sizes * seq_len)

    def _options(self) -> dict[str, Any]:
        layout = self._layout
        return {
            "batch_size": self._batch_size,
            "seq_len": layout.seq_len,
            **changed(bos=self._framing.bos is not None, isolate=layout.isolate),
            **({} if layout.cut else {"cut": False}),
            **changed(overlong=self._overlong == "drop" and "drop"),
        }


def _cut_and_isolate(splits: Sequence[Split], cut: object, isolate: object) -> tuple[bool, bool]:
    """Return both options. Unless given, only plain text to train on is cut and not kept apart."""
    is_pretraining = all(map(is_plain_text, splits)) and any(x.name == "train" for x in splits)
    return (
        is_pretraining if cut is None else boolean("cut", cut),
        not is_pretraining if isolate is None else boolean("isolate", isolate),
    )


def _static_shape(
    splits: Sequence[Split], static: object, rows: int, seq_len: int, cut: bool
) -> StaticShape | None:
    """Return the shape of every batch, if they are to have one. A mix gives its sources its own."""
    if isinstance(static, StaticShape):
        return static
    return StaticShape.of(splits, rows, seq_len, cut) if boolean("static", static) else None
