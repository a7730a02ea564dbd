"""PairLoader: batches for translation and other work from a source to a target."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, Self, Unpack

import numpy as np

from loaders.batches.builder import Builder
from loaders.batches.collate import Collate
from loaders.batches.merging import Merging
from loaders.batches.padding import Framing, rounded_up
from loaders.batches.pair import PairBuilder, PairLayout
from loaders.batches.prompts import require_shared_ids
from loaders.batches.row_columns import RowColumns, require_columns, special_id
from loaders.batches.seq2seq import Seq2SeqBuilder, Seq2SeqLayout
from loaders.errors import InputError
from loaders.format.columns import MISSING, Array
from loaders.format.schema import PROMPT, SOURCE, TARGET, TEXT
from loaders.mix import Mix
from loaders.plans.chunks import Chunking
from loaders.plans.padded_rows import Measures
from loaders.plans.window_rows import Extent, UsableRows
from loaders.runtime.batching import Batching, Role
from loaders.runtime.group_weights import Weights, group_quotas, group_weights, pair_numbers
from loaders.runtime.loader import Loader
from loaders.runtime.notices import refuse
from loaders.runtime.options import Common, boolean, number_between, optional_int
from loaders.runtime.padded_options import PaddedOptions, checked_sizes
from loaders.runtime.setup import splits_of
from loaders.runtime.usable_rows import (
    LabelTest,
    LengthLimit,
    checked_overlong,
    saved_overlong,
    usable_rows,
)
from loaders.split import Split
from loaders.text.framing import model_framing


class PairLoader(Loader):
    """Batches of `source`, `target`, `target_input`, `source_len` and `target_len`.

    With `style="transformers"`, they are of `input_ids`, `attention_mask` and `labels`.
    Give `max_tokens` (rows times the longest row, per side) or `batch_size`. docs/loaders.md
    describes every option.
    """

    _options: "PairOptions"

    def __init__(
        self,
        split: Split | Mix,
        *,
        max_tokens: int | None = None,
        batch_size: int | None = None,
        bucket: bool = False,
        max_len: int | None = None,
        overlong: Literal["truncate", "drop"] | None = None,
        bos: Literal["source", "target", "both"] | None = None,
        pad_id: int | None = None,
        time_major: bool = False,
        source_as_prompt: bool = False,
        mix_pairs: bool = False,
        temperature: float = 1.0,
        weights: Weights | None = None,
        with_reference: bool = False,
        style: Literal["transformers"] | None = None,
        max_rows: int | None = None,
        pad_to_multiple_of: int | None = None,
        **common: Unpack[Common],
    ) -> None:
        if style not in (None, "transformers"):
            raise InputError(f"style={style!r}: give 'transformers' or None.")
        if bos not in (None, "source", "target", "both"):
            raise InputError(f"bos={bos!r}: give 'source', 'target', 'both' or None.")
        first = splits_of(split, PairOptions.LOADER)[0]
        temperature = number_between("temperature", temperature, 0.01, math.inf)
        if isinstance(split, Mix) and (temperature != 1 or weights):
            raise InputError(
                "A loader of a Mix takes neither temperature nor weights. Make a source of each "
                "corpus or pair with select(), and give them to the Mix."
            )
        sizes = max_tokens, batch_size, bucket, max_rows, pad_to_multiple_of
        options = PairOptions(
            **checked_sizes(PairOptions.LOADER, *sizes),
            max_len=optional_int("max_len", max_len, 1),
            overlong=checked_overlong(overlong),
            bos=bos,
            pad_id=optional_int("pad_id", pad_id, 0),
            time_major=boolean("time_major", time_major),
            source_as_prompt=boolean("source_as_prompt", source_as_prompt),
            mix_pairs=boolean("mix_pairs", mix_pairs),
            temperature=min(temperature, sys.float_info.max),  # JSON has no infinity
            weights=group_weights(first, {} if weights is None else weights),
            with_reference=boolean("with_reference", with_reference),
            style=style,
        )
        super().__init__(split, options, **common)

    @cached_property
    def collate(self) -> Collate:
        """A `collate_fn` that makes this loader's batch of some rows. It cannot leave any out."""
        options, setup, split = self._options, self._setup, self._setup.splits[0]
        if count := len(split) - len(setup.batchings[0].usable.view):
            raise InputError(
                f"With max_len={options.max_len:,}, {count:,} rows of {split.name} are left out, "
                f"which a collate function cannot do. Loop over a PairLoader, or raise max_len."
            )
        return Collate(options.batch_layout(split), options.seed, setup.train)

    def _has_index_by_default(self) -> bool:
        """Outputs must be put back in order. The other style's keys all go into a model."""
        return not self._setup.train and self._options.style is None


@dataclass(frozen=True, kw_only=True)
class PairOptions(PaddedOptions):
    LOADER = "PairLoader"
    TAKES_DENOISERS = True
    UNSAVED = PaddedOptions.UNSAVED | {"pad_id", "with_reference"}
    KEEPING_SLOTS = PaddedOptions.KEEPING_SLOTS | {"time_major", "temperature", "weights"}

    overlong: str | None = None
    bos: str | None = None
    pad_id: int | None = None
    time_major: bool = False
    source_as_prompt: bool = False
    mix_pairs: bool = False
    temperature: float = 1.0
    weights: Mapping[str, float] = field(default_factory=dict)  # by group, where it is not 1
    with_reference: bool = False
    style: str | None = None

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"overlong": saved_overlong(self.overlong)}

    def resolved(self, splits: Sequence[Split], train: bool) -> Self:
        """Refuse denoising without tags beside pairs that have some, unless that is stated."""
        tags = [x for split in splits for group in split.groups for x in sum(group.prefixes, ())]
        for denoiser in (split.drawing.denoiser for split in splits if split.drawing):
            if tags and denoiser and not denoiser.states_tags:
                raise InputError(
                    f"The pairs of this mix start with tags, such as {tags[0]!r}, and the rows of "
                    f"{type(denoiser).__name__} with none. Give it a source_prefix or a "
                    f"target_prefix as the pairs have, or source_prefix=[] for no tags."
                )
        return super().resolved(splits, train)

    def role(self, splits: Sequence[Split], train: bool, is_mixed: bool) -> Role:
        if self.mix_pairs:
            return Role(train, not self.by_length, is_mixed)
        known = {group.langs for split in splits for group in split.groups}
        present = {x.groups[group].langs for x in splits for group in np.unique(x.parts.groups)}
        return Role(train, not self.by_length and len(present) <= 1, is_mixed, len(known) > 1)

    @property
    def sampling(self) -> object | None:
        return (self.temperature, self.weights) if self.temperature != 1 or self.weights else None

    def quotas(self, usable: UsableRows) -> Array:
        if not self.shuffle:
            raise InputError(
                f"temperature and weights sample the rows of {usable.view.name}, but shuffle is "
                f"off. Leave them out to see each row once, or pass shuffle=True."
            )
        return group_quotas(usable.view, self.weights, self.temperature)

    def merging(self, split: Split) -> Merging:
        return Merging.of(split, self.time_major, self.pad_id)

    def batch_layout(self, split: Split) -> PairLayout | Seq2SeqLayout:
        if split.drawing and split.drawing.denoiser:  # both sides are framed as its text would be
            tokenizers = dict.fromkeys([SOURCE, TARGET], split.tokenizers[TEXT])
            split = replace(split, columns=(SOURCE, TARGET), tokenizers=tokenizers)
        require_columns(split, self.LOADER, SOURCE, TARGET)
        return self._seq2seq_layout(split) if self.style else self._own_layout(split)

    def batching(self, split: Split, role: Role) -> Batching:
        layout, usable = self.batch_layout(split), UsableRows(split)
        budget, chunking = self.budget(split, role, layout.whole_width), None
        extent = Extent(partial(_tokens, layout))
        if self.with_reference:
            _require_references(split)
        if budget and budget.drawing.denoiser:
            extent, chunking = Extent(np.copy, is_divisible=True), Chunking(budget.longest_text())
        elif layout.max_len is not None:
            limit = LengthLimit("max_len", layout.max_len, self.overlong, layout.whole_width)
            usable = usable_rows(split, self._label_test(split, layout), limit)
        return self.padded(
            usable,
            role,
            partial(self._builder, layout, split if role.with_languages else None),
            extent=extent,
            measure=partial(self._measure, layout),
            token_bytes=32 if self.source_as_prompt else 8,
            pools=None if self.mix_pairs else pair_numbers(split.groups),
            chunking=chunking,
            budget=budget,
            labels_are_target=not self.source_as_prompt,
            sorts=self.bucket,
        )

    def _builder(
        self, layout: PairLayout | Seq2SeqLayout, languages: Split | None, columns: RowColumns
    ) -> Builder:
        if isinstance(layout, Seq2SeqLayout):
            return Seq2SeqBuilder(layout, columns, self.with_reference)
        return PairBuilder(layout, columns, self.with_reference, languages)

    def _measure(self, layout: PairLayout | Seq2SeqLayout, table: Array) -> Measures:
        lengths = layout.lengths(table[:, 1], table[:, 2])
        source, target = (rounded_up(side, self.pad_to_multiple_of) for side in lengths)
        widths = np.maximum(source, target).clip(1)
        by_source = self.max_tokens is None and not self.source_as_prompt
        return Measures(widths, source if by_source else widths, source - target, np.add(*lengths))

    def _label_test(self, split: Split, layout: PairLayout | Seq2SeqLayout) -> LabelTest | None:
        """Return the test that a cut target has more than its prompt, if any may not have."""
        data, max_len = RowColumns.of(split.rows), layout.max_len
        if isinstance(layout, Seq2SeqLayout) or max_len is None or self.overlong == "drop":
            return None
        _, targets = layout.whole_lengths(*split.classes[:, 1:-1].T)
        if not ((PROMPT in data.ids or self.source_as_prompt) and (targets > max_len).any()):
            return None
        return lambda stored: layout.prompt_lengths(data, stored) < max_len

    def _pad_of(self, split: Split, side: str) -> int:
        """Return the id that pads a side. A loss that ignores it must lose no label."""
        tokenizers, pad_id = split.tokenizers, self.pad_id
        tokenizer, new_id = tokenizers[side], max(map(len, tokenizers.values()))
        if pad_id is None and tokenizer.pad_id == tokenizer.eos_id:
            refuse(
                f"The {side} tokenizer pads with EOS, so ignoring the pad id would ignore every "
                f"EOS. Pass pad_id={new_id} and give the model that one more id. Or pass "
                f"pad_id={tokenizer.eos_id}, and mask by source_len and target_len."
            )
        if pad_id is None:
            return tokenizer.pad_id
        if pad_id < len(tokenizer) and pad_id not in tokenizer.special_ids:
            raise InputError(
                f"pad_id={pad_id} is the {side} token {tokenizer.dictionary[pad_id]!r}. Give the "
                f"id of a special token, or {new_id}, which is a new one."
            )
        return pad_id

    def _own_layout(self, split: Split) -> PairLayout:
        target, bos = split.tokenizers[TARGET], self.bos
        if self.source_as_prompt:
            require_shared_ids(split, "source_as_prompt")
            bos = bos and "target"  # there is one row to start

        def framing(column: str) -> Framing:
            starts = bos in (column, "both")
            first = special_id(split, column, "bos", "the option bos") if starts else None
            return Framing(first, split.tokenizers[column].eos_id, self._pad_of(split, column))

        return PairLayout(
            source=framing(SOURCE),
            target=framing(TARGET),
            start=target.pad_id if target.bos_id is None else target.bos_id,  # as T5 starts
            max_len=self.checked_max_len(3 if bos else 2),
            source_as_prompt=self.source_as_prompt,
            falling_source=self.bucket,
            time_major=self.time_major,
            multiple=self.pad_to_multiple_of,
        )

    def _seq2seq_layout(self, split: Split) -> Seq2SeqLayout:
        given = [name for name in ("bos", "time_major", "source_as_prompt") if getattr(self, name)]
        if self.pad_id is not None:
            given.append("pad_id")
        if given:
            raise InputError(
                f"style='transformers' frames rows as the tokenizer does for an encoder-decoder "
                f"model. Leave {given[0]} out. For a decoder-only model, use CausalLoader."
            )
        if missing := int(split.classes[split.classes[:, 1] == MISSING, -1].sum()):
            raise InputError(
                f"style='transformers' needs a source, and the hook gave {missing:,} rows of "
                f"{split.name} none. For a decoder-only model, use CausalLoader."
            )
        around = {side: model_framing(tokenizer) for side, tokenizer in split.tokenizers.items()}
        least = 1 + max(len(before + after) for before, after in around.values())
        return Seq2SeqLayout(
            around=around,
            pad=split.tokenizers[SOURCE].pad_id,
            max_len=self.checked_max_len(least),
            falling_source=self.bucket,
            multiple=self.pad_to_multiple_of,
        )


def _require_references(split: Split) -> None:
    if split.drawing and split.drawing.edits_text(TARGET):
        raise InputError(
            "with_reference gives each target as it was read, and this view's transforms change "
            "it. Decode the batch's target, or change the texts first and pass them to make_split."
        )
    split.require_references()


def _tokens(layout: PairLayout | Seq2SeqLayout, source: Array, target: Array) -> Array:
    return np.asarray(np.add(*layout.lengths(source, target)))
