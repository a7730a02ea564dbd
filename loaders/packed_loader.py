"""PackedLoader: batches of one shape for causal language models."""

from typing import Any, Unpack

import numpy as np

from loaders.batches.builder import Builder
from loaders.batches.causal_rows import LONG, CausalRows, causal_framing, causal_lengths
from loaders.batches.packed import PackedBuilder, PackedLayout
from loaders.batches.row_columns import RowColumns
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.plans.kept import Kept
from loaders.plans.keys import derive
from loaders.plans.lazy_bounds import RunningBounds
from loaders.plans.plan import EpochPlan
from loaders.plans.stream import CutPacking, Packing
from loaders.plans.whole_rows import WholeRowPacking, WholeRows
from loaders.runtime.document_loader import DocumentLoader
from loaders.runtime.making import or_mix
from loaders.runtime.notices import warn
from loaders.runtime.options import Common, boolean, changed, int_at_least, optional_boolean
from loaders.runtime.window_classes import WindowClasses
from loaders.split import Split
from loaders.text.framing import model_framing
from loaders.views.parts import ViewParts


class PackedLoader(DocumentLoader):
    """Texts, conversations or pairs, packed into rows of `seq_len`: `input_ids` and `labels`.

    Left unset, `bos` is off and `cut` is on, with a warning where that is likely a mistake.
    docs/loaders.md describes every option.
    """

    @or_mix
    def __init__(
        self,
        split: Split,
        *,
        batch_size: int,
        seq_len: int,
        with_positions: bool = False,
        bos: bool | None = None,
        cut: bool | None = None,
        isolate: bool = False,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(split, **common)
        self._batch_size = int_at_least("batch_size", batch_size, 1)
        cuts = optional_boolean("cut", cut) is not False
        self._layout = layout = PackedLayout(
            seq_len=int_at_least("seq_len", seq_len, 1 if cuts else 2),
            cut=cuts,
            isolate=boolean("isolate", isolate),
            with_positions=boolean("with_positions", with_positions),
        )
        self._framing = causal_framing(split, bool(optional_boolean("bos", bos)), "PackedLoader")
        self._stream_length = tokens = int(
            self._measure(*split.classes[:, 1:-1].T) @ split.classes[:, -1]
        )
        self._rows = tokens // layout.seq_len
        piece = max(1, min(tokens // max(len(split), 1), layout.seq_len))
        is_text = _is_text(split)
        token_bytes = 3 + 4 * (piece < LONG) + 12 * (with_positions or isolate) + 200 / piece
        token_bytes += 12 * (isolate or not (cuts and is_text))
        self._batch_bytes = int(self._batch_size * layout.seq_len * token_bytes)
        if cuts and not self._rows:
            warn(
                f"{split.name} has {tokens:,} tokens, too few for one row of seq_len={seq_len:,}, "
                f"so it gives no batch."
            )
        if bos is None and _model_needs_bos(split):
            warn(
                f"This model's tokenizer starts each text with BOS, but the {len(split):,} "
                f"documents of {split.name} are packed without it. Pass bos=True, or bos=False to "
                f"do without."
            )
        if cut is None and not is_text:
            warn(
                f"The {len(split):,} rows of {split.name} are cut wherever a packed row ends, "
                f"which parts answers from their questions. Pass cut=False, or cut=True to allow "
                f"it."
            )

    def _measure(self, *sides: Array) -> Array:
        return causal_lengths(self._framing, *sides)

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
        classes = WindowClasses(self._split, windows)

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
        layout, is_text = self._layout, _is_text(self._split)
        return layout.seq_len - 1 if is_text and layout.cut and not layout.isolate else None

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
        starts += [own for _, own in plan.in_stretches(np.array([first]), np.array([rows - first]))]
        sizes = np.append(first, np.ones(rows - first, np.int64))
        return kept.without(np.concatenate(starts) * seq_len, sizes * seq_len)

    def _options(self) -> dict[str, Any]:
        layout = self._layout
        return {
            "batch_size": self._batch_size,
            "seq_len": layout.seq_len,
            **changed(bos=self._framing.bos is not None, isolate=layout.isolate),
            **({} if layout.cut else {"cut": False}),
        }


def _is_text(split: Split) -> bool:
    """Neither pairs nor conversations."""
    return split.columns == (TEXT,) and not split.rows.schema.is_chat


def _model_needs_bos(split: Split) -> bool:
    """As Llama's and Mistral's do. A tokenizer that also ends a text is no causal model's."""
    tokenizer = split.tokenizers[split.columns[-1]]
    if split.rows.schema.is_chat or tokenizer.bos_id in (None, tokenizer.eos_id):
        return False
    return model_framing(tokenizer) == ((tokenizer.bos_id,), ())
