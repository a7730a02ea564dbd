"""PairLoader: batches for translation and other work from a source to a target."""

import math
import sys
from collections.abc import Mapping
from typing import Any, Literal, Self, Unpack

import numpy as np

from loaders.batches.builder import Builder
from loaders.batches.collate import Collate
from loaders.batches.padding import Framing
from loaders.batches.pair import PairBuilder, PairLayout
from loaders.batches.prompts import require_shared_ids
from loaders.batches.row_columns import require_columns, special_id
from loaders.batches.seq2seq import Seq2SeqBuilder, Seq2SeqLayout
from loaders.errors import InputError
from loaders.format.columns import MISSING, Array
from loaders.format.manifest import Group
from loaders.format.schema import PROMPT, SOURCE, TARGET
from loaders.plans.plan import EpochPlan
from loaders.plans.sampling import quotas
from loaders.runtime.making import or_mix
from loaders.runtime.notices import refuse
from loaders.runtime.options import Common, boolean, changed, int_at_least, number_between
from loaders.runtime.row_loader import RowLoader
from loaders.runtime.usable_rows import LabelTest, LengthLimit, checked_overlong, usable_rows
from loaders.split import Split
from loaders.text.framing import model_framing

Weights = Mapping[Any, float]  # by corpus name or by (source_lang, target_lang)


class PairLoader(RowLoader):
    """Batches of `source`, `target`, `target_input`, `source_len` and `target_len`.

    With `style="transformers"`, they are of `input_ids`, `attention_mask` and `labels`.
    Give `max_tokens` (rows times the longest row, per side) or `batch_size`. docs/loaders.md
    describes every option.
    """

    @or_mix
    def __init__(
        self,
        split: Split,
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
        super().__init__(
            split, max_tokens, batch_size, bucket, max_rows, pad_to_multiple_of, **common
        )
        require_columns(split, "PairLoader", "source", "target")
        if style not in (None, "transformers"):
            raise InputError(f"style={style!r}: give 'transformers' or None.")
        self._time_major = boolean("time_major", time_major)
        self._is_joined = boolean("source_as_prompt", source_as_prompt)
        self._pad_id = None if pad_id is None else int_at_least("pad_id", pad_id, 0)
        self._layout = layout = (
            self._seq2seq_layout(max_len, bos) if style else self._own_layout(max_len, bos)
        )
        self._bos, self._mix_pairs = bos, boolean("mix_pairs", mix_pairs)
        self._with_reference = boolean("with_reference", with_reference)
        if with_reference:
            split.require_references()
        self._overlong = checked_overlong(overlong)
        if layout.max_len is not None:
            limit = LengthLimit("max_len", layout.max_len, self._overlong, layout.whole_width)
            self._use(usable_rows(split, self._columns(None), self._label_test(), limit))
        self._collate = Collate(layout, self._seed, self._train)

        langs = [group.langs for group in split.groups]
        numbers = {pair: number for number, pair in enumerate(dict.fromkeys(langs))}
        self._pairs = pairs = np.array([numbers[pair] for pair in langs])  # by group
        self._token_bytes = 32 if source_as_prompt else 8
        self._classify(0 * pairs if mix_pairs else pairs)

        temperature = number_between("temperature", temperature, 0.01, math.inf)
        self._sample(temperature, _group_weights(split, {} if weights is None else weights))

    @property
    def collate(self) -> Collate:
        """A `collate_fn` that makes this loader's batch of some rows. It cannot leave any out."""
        if count := len(self._split) - len(self._usable.view):
            raise InputError(
                f"With max_len={self._layout.max_len:,}, {count:,} rows of {self._split.name} are "
                f"left out, which a collate function cannot do. Loop over a PairLoader, or raise "
                f"max_len."
            )
        return self._collate

    def _label_test(self) -> LabelTest | None:
        """Return the test that a cut target has more than its prompt, if any may not have."""
        layout, data, max_len = self._layout, self._columns(None), self._layout.max_len
        if isinstance(layout, Seq2SeqLayout) or max_len is None or self._overlong == "drop":
            return None
        _, targets = layout.whole_lengths(*self._split.classes[:, 1:-1].T)
        if not ((PROMPT in data.ids or self._is_joined) and (targets > max_len).any()):
            return None
        return lambda stored: layout.prompt_lengths(data, stored) < max_len

    def _pad_of(self, side: str) -> int:
        """Return the id that pads a side. A loss that ignores it must lose no label."""
        tokenizers, pad_id = self._split.tokenizers, self._pad_id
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

    def _sample(self, temperature: float, weights: Array) -> None:
        self._temperature, self._weights = temperature, weights
        if temperature != 1 or (weights != 1).any():
            self._quota = self._quotas(self._pairs)

    def _own_layout(self, max_len: object, bos: object) -> PairLayout:
        split, target = self._split, self._split.tokenizers[TARGET]
        if bos not in (None, "source", "target", "both"):
            raise InputError(f"bos={bos!r}: give 'source', 'target', 'both' or None.")
        if self._is_joined:
            require_shared_ids(split, "source_as_prompt")
            bos = bos and "target"  # there is one row to start

        def framing(column: str) -> Framing:
            starts = bos in (column, "both")
            first = special_id(split, column, "bos", "the option bos") if starts else None
            return Framing(first, split.tokenizers[column].eos_id, self._pad_of(column))

        return PairLayout(
            source=framing(SOURCE),
            target=framing(TARGET),
            start=target.pad_id if target.bos_id is None else target.bos_id,  # as T5 starts
            max_len=self._checked_max_len(max_len, 3 if bos else 2),
            source_as_prompt=self._is_joined,
            falling_source=self._batching.bucket,
            time_major=self._time_major,
            multiple=self._multiple,
        )

    def _seq2seq_layout(self, max_len: object, bos: object) -> Seq2SeqLayout:
        split = self._split
        given = changed(bos=bos, time_major=self._time_major, source_as_prompt=self._is_joined)
        if given := given | changed(pad_id=self._pad_id is not None):
            raise InputError(
                f"style='transformers' frames rows as the tokenizer does for an encoder-decoder "
                f"model. Leave {next(iter(given))} out. For a decoder-only model, use CausalLoader."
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
            max_len=self._checked_max_len(max_len, least),
            falling_source=self._batching.bucket,
            multiple=self._multiple,
        )

    def _quotas(self, pairs: Array) -> Array | None:
        if not self._shuffle:
            raise InputError(
                f"temperature and weights sample the rows of {self._split.name}, but shuffle is "
                f"off. Leave them out to see each row once, or pass shuffle=True."
            )
        counts = np.zeros_like(pairs)
        np.add.at(counts, self._classes.groups, self._classes.counts)
        if not counts.any():
            return None
        if not self._weights[counts > 0].any():
            raise InputError("weights are 0 for every row. Give some corpus or pair more.")
        return quotas(counts, pairs, self._weights, self._temperature)

    def _epoch(self, epoch: int) -> tuple[EpochPlan, Builder]:
        plan, columns = self._plan(epoch)
        if isinstance(self._layout, Seq2SeqLayout):
            return plan, Seq2SeqBuilder(self._layout, columns, self._with_reference)
        says_languages = self._role.with_languages if self._role else self._pools.any()
        languages = self._split if says_languages else None
        return plan, PairBuilder(self._layout, columns, self._with_reference, languages)

    def _has_index_by_default(self) -> bool:
        """Outputs must be put back in order. The other style's keys all go into a model."""
        return not self._train and isinstance(self._layout, PairLayout)

    def _widths(self, table: Array) -> tuple[Array, Array, Array]:
        source, target = map(self._rounded, self._layout.lengths(table[:, 1], table[:, 2]))
        widths = np.maximum(source, target).clip(1)
        by_source = self._batching.max_tokens is None and not self._is_joined
        return widths, source if by_source else widths, source - target

    def _epoch_tokens(self) -> int:
        table = self._class_table()
        return int(np.add(*self._layout.lengths(table[:, 1], table[:, 2])) @ table[:, -1])

    def _languages(self) -> set[tuple[str, ...]]:
        return set() if self._mix_pairs else {group.langs for group in self._split.groups}

    def _remade(self, split: Split, options: Mapping[str, Any]) -> Self:
        own = super()._remade(split, {**options, "temperature": 1, "weights": None})
        weights = [options["weights"].get(_name(group), 1.0) for group in split.groups]
        own._sample(options["temperature"], np.array(weights))
        return own

    def _options(self) -> dict[str, Any]:
        weights = zip(self._split.groups, self._weights.tolist(), strict=True)
        return {
            **self._batch_options(),
            "max_len": self._layout.max_len,
            "bos": self._bos,
            "time_major": self._time_major,
            "source_as_prompt": self._is_joined,
            "mix_pairs": self._mix_pairs,
            "temperature": min(self._temperature, sys.float_info.max),  # JSON has no infinity
            "weights": {_name(g): w for g, w in weights if w != 1},
            **changed(style=isinstance(self._layout, Seq2SeqLayout) and "transformers"),
            **changed(overlong=self._overlong == "drop" and "drop"),
        }


def _name(group: Group) -> str:
    return f"{group.corpus} {'-'.join(group.langs)}"


def _group_weights(split: Split, weights: Weights) -> Array:
    """float64 [groups]. A group that two keys name gets their product."""
    known = [*dict.fromkeys(key for group in split.groups for key in (group.corpus, group.langs))]
    if not isinstance(weights, Mapping):
        raise InputError(f"weights={weights!r}: give a dict, such as {{{known[0]!r}: 2}}.")
    result = np.ones(len(split.groups))
    for key, weight in weights.items():
        if key not in known:
            raise InputError(
                f"weights names {key!r}, which is no corpus or pair of this dataset. Choose from: "
                f"{', '.join(map(repr, known))}."
            )
        named = [key in (group.corpus, group.langs) for group in split.groups]
        result[named] *= number_between(f"weights[{key!r}]", weight, 0, 1e18)
    return result
