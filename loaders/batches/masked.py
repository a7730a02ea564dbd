"""Batches for masked language models."""

from dataclasses import dataclass

import numpy as np

from loaders.batches.builder import NO_LOSS, Arrays
from loaders.batches.padding import Grid, Marks, per_batch, spans
from loaders.batches.source import Source
from loaders.plans.keys import below, keys_for, scramble
from loaders.plans.runs import expand
from loaders.rows import Array


@dataclass(frozen=True, eq=False)
class MaskedForm:
    """How stored rows become a batch. It holds no data, so a collate function can carry it."""

    marks: Marks
    mask: int
    vocabulary: int
    special: Array  # the ids that are not text, ascending
    probability: float
    max_len: int | None
    pad_to_max_len: bool

    @property
    def width(self) -> int | None:
        return self.max_len if self.pad_to_max_len else None

    def lengths(self, stored: Array) -> Array:
        """Lengths in a batch, from stored lengths."""
        lengths = stored + self.marks.count
        return lengths if self.max_len is None else np.minimum(lengths, self.max_len)


class MaskedBuilder:
    """A token's fate is a hash of the key, its row's name and its place in the row.

    A row's name is its stored number, unless `names` gives others.
    """

    def __init__(
        self, form: MaskedForm, data: Source, key: int, names: Array | None = None
    ) -> None:
        self._form, self._data, self._key, self._names = form, data, key, names
        self._is_text = np.ones(form.vocabulary, bool)
        self._is_text[form.special] = False
        self._text = np.flatnonzero(self._is_text)

    def build(self, rows: Array, sizes: Array) -> list[Arrays]:
        form, text = self._form, self._data.ids["text"]
        stored = self._data.stored(rows)
        starts, bare = spans(text, stored)
        grid = Grid(form.lengths(bare), sizes, form.width)
        ids = grid.gather(text.values, starts, form.marks)
        attention = np.ones(grid.size, np.int64)
        attention[grid.padding] = 0

        keys = keys_for(self._key, stored if self._names is None else self._names[stored])
        draws = scramble(expand(keys.view(np.int64), grid.widths).view(np.uint64))
        chosen = np.flatnonzero(draws < min(int(form.probability * 2**64), 2**64 - 1))
        chosen = chosen[self._is_text[ids[chosen]]]  # padding is special too
        labels = np.full(grid.size, NO_LOSS, np.int64)
        labels[chosen] = original = ids[chosen]
        fates = keys_for(1, draws[chosen])
        tenth = (fates >> np.uint64(32)) * np.uint64(10) >> np.uint64(32)
        ids[chosen] = np.where(tenth < 9, form.mask, original)
        swapped = np.flatnonzero(tenth == 0)
        ids[chosen[swapped]] = self._text[below(fates[swapped], len(self._text))]

        columns = *map(grid.matrices, (ids, attention, labels)), per_batch(rows, sizes)
        names = "input_ids", "attention_mask", "labels", "index"
        return [dict(zip(names, batch, strict=True)) for batch in zip(*columns, strict=True)]

    def blank(self, batch: Arrays) -> None:
        batch["labels"][:] = NO_LOSS
