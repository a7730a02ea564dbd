"""Texts, conversations and prompted pairs as a causal model reads them: ids, and which are labels.

Places count from a row's start, BOS included.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from loaders.batches.builder import NO_LOSS
from loaders.batches.padding import Framing, copy_short, holding, read
from loaders.batches.prompts import joined, require_shared_ids
from loaders.batches.row_columns import RowColumns, special_id
from loaders.errors import InputError
from loaders.format.columns import MISSING, Array, Gathered
from loaders.format.schema import SOURCE, TARGET, TEXT
from loaders.plans.runs import edges_of, expand
from loaders.plans.window_rows import Extent
from loaders.split import Split
from loaders.text.framing import starts_with_bos
from loaders.views.prompts import prompt_lengths

LONG = 512  # tokens in a piece, from which copying slices one by one is the faster way


def is_plain_text(split: Split) -> bool:
    """Return whether the rows are neither pairs nor conversations."""
    return split.columns == (TEXT,) and not split.rows.schema.is_chat


def shared_bos(splits: Sequence[Split], bos: bool | None) -> bool | None:
    """Return whether rows start with BOS, or None if their tokenizers differ in that.

    Unless it is given, it follows the tokenizers. It never concerns conversations.
    """
    others = [split for split in splits if not split.rows.schema.is_chat]
    if bos and not others:
        raise InputError(
            "bos=True, but a conversation has all the special tokens that its template gives it. "
            "Leave bos out."
        )
    if bos is not None:
        return bos
    tokenizers = (split.tokenizers[split.columns[-1]] for split in others)
    found = {starts_with_bos(x) for x in {x.path: x for x in tokenizers}.values()}
    return None if len(found) > 1 else any(found)


def causal_framing(split: Split, bos: bool | None, loader: str) -> Framing:
    """Return the ids around each row. Unless `bos` is given, it follows the tokenizer."""
    column = split.columns[-1]
    tokenizer = split.tokenizers[column]
    if split.rows.schema.is_chat:
        return Framing(None, None, tokenizer.pad_id)
    if column == TARGET and (split.classes[:, 1] != MISSING).any():
        require_shared_ids(split, loader)
    if bos is None:
        bos = starts_with_bos(tokenizer)
    first = special_id(split, column, "bos", "the option bos") if bos else None
    return Framing(first, tokenizer.eos_id, tokenizer.pad_id)


def causal_lengths(framing: Framing, *sides: Array) -> Array:
    """Return the rows' places, given each side's stored lengths.

    A source is followed by EOS, unless it is MISSING (-1).
    """
    lengths = sides[-1] + framing.count
    return lengths + sides[0] + 1 if len(sides) == 2 else lengths


def causal_extent(framing: Framing, limit: int | None, overlap: int, is_divisible: bool) -> Extent:
    whole = partial(causal_lengths, framing)
    return Extent(whole, framing.bos is not None, limit, overlap, is_divisible)


@dataclass(frozen=True)
class CausalRows:
    """A piece is `lengths` places of the row `stored`, after its first `skips`."""

    framing: Framing
    data: RowColumns

    @property
    def is_all_labels(self) -> bool:
        return self.data.loss is None and TEXT in self.data.ids

    def lengths(self, stored: Array) -> Array:
        sides = (TEXT,) if TEXT in self.data.ids else (SOURCE, TARGET)
        return causal_lengths(self.framing, *(self.data.ids[x].lengths(stored) for x in sides))

    def ids(self, stored: Array, skips: Array, lengths: Array) -> Array:
        """Return the pieces end to end."""
        bos, eos = self.framing.bos, self.framing.eos
        has_bos = (skips == 0) & (bos is not None)
        if bos is not None:
            skips = skips - ~has_bos
        values, starts, left = self._gather(stored, skips, lengths - has_bos)
        # The value before a row and the one after it are copied too, and then overwritten.
        ids, ends = _copy(values, starts - has_bos, lengths), lengths.cumsum()
        ids = ids.astype(holding(ids, bos, eos), copy=False)
        if eos is not None:
            ids[ends[lengths - has_bos > left] - 1] = eos
        if bos is not None:
            ids[(ends - lengths)[has_bos]] = bos
        return ids

    def label_spans(
        self, stored: Array, skips: Array, lengths: Array, is_context: Array | bool
    ) -> tuple[Array, Array, Array]:
        """Return each span's piece, and its start and end within that piece. They ascend.

        Where `is_context`, a piece's first token is no label.
        """
        pieces, ends = np.arange(len(stored)), skips + lengths
        if self.data.loss is not None:
            values, firsts, counts = self.data.loss.gather(stored)
            pieces = pieces.repeat(counts // 2)
            starts, ends = values[expand(firsts, counts)].astype(np.int64).reshape(-1, 2).T
        else:
            starts = np.zeros_like(skips) if TEXT in self.data.ids else self._prompt_lengths(stored)
        lowest = np.minimum(lengths, is_context)[pieces]
        starts = np.clip(starts - skips[pieces], lowest, lengths[pieces])
        return pieces, starts, np.clip(ends - skips[pieces], starts, lengths[pieces])

    def label_counts(
        self, stored: Array, skips: Array, lengths: Array, is_context: Array | bool
    ) -> Array:
        """Return the number of labels in each piece."""
        pieces, starts, ends = self.label_spans(stored, skips, lengths, is_context)
        return np.bincount(pieces, ends - starts, len(stored)).astype(np.int64)

    def labels(
        self, ids: Array, stored: Array, skips: Array, lengths: Array, is_context: Array | bool
    ) -> Array:
        pieces, starts, ends = self.label_spans(stored, skips, lengths, is_context)
        edges = (edges_of(lengths)[pieces, None] + np.column_stack([starts, ends])).ravel()
        runs = np.diff(edges, prepend=0, append=len(ids))  # gap, span, gap, ...
        is_label = (np.arange(len(runs)) % 2 == 1).repeat(runs)
        return np.where(is_label, ids, np.int32(NO_LOSS))

    def _gather(self, stored: Array, skips: Array, most: Array) -> Gathered:
        if TEXT in self.data.ids:
            return self.data.ids[TEXT].gather(stored, skips, most)
        values, starts, lengths = joined(self.data.ids, stored, (SOURCE, TARGET), self.framing.eos)
        return Gathered(values, starts + skips, lengths - skips)

    def _prompt_lengths(self, stored: Array) -> Array:
        """Return a pair's places that are no labels: BOS, the source, and the target's prompt."""
        ids = self.data.ids
        lengths: Array = ids[SOURCE].lengths(stored) + 1 + (self.framing.bos is not None)
        return np.asarray(lengths + prompt_lengths(ids, stored))


def _copy(values: Array, starts: Array, lengths: Array) -> Array:
    """Return the pieces end to end. The first BOS and the last EOS lie outside the values."""
    if lengths.sum() < LONG * len(lengths):
        return copy_short(values, starts, lengths)
    ends = starts + lengths
    pieces = [values[piece] for piece in map(slice, starts.tolist(), ends.tolist())]
    for piece in np.flatnonzero((starts < 0) | (ends > len(values))):
        pieces[piece] = read(values, np.arange(starts[piece], ends[piece]))
    return np.concatenate(pieces)
