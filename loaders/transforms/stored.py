"""Stored rows, or chunks of them, as the transforms take them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loaders.format.columns import Array, Column, Gathered
from loaders.format.manifest import Group
from loaders.format.schema import TARGET, TEXT
from loaders.plans.runs import edges_of
from loaders.tokenizer import Tokenizer
from loaders.transforms.pieces_of_rows import end_to_end, flat, from_lists, sums, taken
from loaders.transforms.transform import Drafts, Sides
from loaders.views.prompts import prompt_lengths


@dataclass(frozen=True)
class Originals:
    """Rows as they are stored: a head that no transform changes, and then a draft."""

    heads: Sides
    drafts: Drafts
    prompts: Array | None = None  # of pairs: how much of each target's head is its prompt

    def lengths(self) -> Array:
        """Return [rows, sides]: the ids of each head and its draft."""
        sides = self.drafts.sides.items()
        return np.column_stack([ids.lengths + self.heads[side].lengths for side, ids in sides])


@dataclass(frozen=True)
class Drafting:
    """Parts the rows of a split into heads and drafts. It holds none of its data."""

    tokenizers: Mapping[str, Tokenizer]  # by side, in the order of the sides
    groups: tuple[Group, ...]

    def pairs(
        self, ids: Mapping[str, Column], stored: Array, groups: Array, keys: Array
    ) -> Originals:
        """A head is a side's tags, the text that the dataset puts before it, and any prompt."""
        heads, sides, continues, prompts = {}, {}, {}, prompt_lengths(ids, stored)
        for number, side in enumerate(self.tokenizers):
            rows = _copied(ids[side].gather(stored))
            tags = np.array([len(group.prefixes[number]) for group in self.groups])[groups]
            fixed = tags
            if any(group.texts for group in self.groups):
                fixed = _shared_start(rows, taken(self._starts[side], groups))
            if side == TARGET:
                fixed = np.maximum(fixed, prompts)
            heads[side], sides[side] = _parted(rows, fixed)
            continues[side] = fixed > tags
        drafts = Drafts(sides, keys, groups, continues, None, self.tokenizers, self.groups)
        return Originals(heads, drafts, prompts)

    def chunks(
        self, rows: Gathered, is_later: Array, context: int, groups: Array, keys: Array
    ) -> Originals:
        """A later chunk of a text has a head of `context` ids, which the chunk before has too."""
        head, text = _parted(_copied(rows), is_later * context)
        continues = {TEXT: is_later}
        drafts = Drafts({TEXT: text}, keys, groups, continues, None, self.tokenizers, self.groups)
        return Originals({TEXT: head}, drafts)

    @cached_property
    def _starts(self) -> Sides:
        """The ids of each group's tags, and of the text that it puts before each row."""
        starts = {}
        for number, (side, tokenizer) in enumerate(self.tokenizers.items()):
            by_group = []
            for group in self.groups:
                text = group.texts[number].rstrip() if group.texts else ""
                tags = [tokenizer.dictionary.index(tag) for tag in group.prefixes[number]]
                by_group.append(tags + tokenizer.encode(text, group.langs[number]))
            starts[side] = from_lists(by_group)
        return starts


def _copied(rows: Gathered) -> Gathered:
    return Gathered(end_to_end(rows), edges_of(rows.lengths.clip(0))[:-1], rows.lengths)


def _parted(rows: Gathered, fixed: Array) -> tuple[Gathered, Gathered]:
    fixed = np.minimum(fixed, rows.lengths.clip(0))
    rest = Gathered(rows.values, rows.starts + fixed, rows.lengths - fixed)
    return rows._replace(lengths=fixed), rest


def _shared_start(rows: Gathered, others: Gathered) -> Array:
    """Return for how many ids each row agrees with the other."""
    lengths = np.minimum(rows.lengths, others.lengths).clip(0)
    differs = flat(rows._replace(lengths=lengths)) != flat(others._replace(lengths=lengths))
    before = edges_of(differs)
    return sums(before[1:] == before[edges_of(lengths)[:-1]].repeat(lengths), lengths)
