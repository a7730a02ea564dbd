"""Batches for masked language models."""

from dataclasses import dataclass

import numpy as np

from loaders.batches.builder import NO_LOSS, Arrays, as_batches
from loaders.batches.fields import by_row
from loaders.batches.padding import Framing, Grid, cut_to, per_batch
from loaders.batches.row_columns import RowColumns
from loaders.batches.words import WordMarks
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.plans.keys import below, keys_along, keys_for
from loaders.plans.runs import expand
from loaders.plans.spans import BatchRows

_TENTH = 2**64 // 10
_SPECIAL = 2**32 - 1  # the score of a special token, where one of text has its draw


@dataclass(frozen=True, eq=False)
class MaskedLayout:
    """How stored rows become a batch. It holds no data, so a collate function can carry it."""

    framing: Framing
    mask: int
    vocabulary: int
    special: Array  # the ids that are not text, ascending
    probability: float
    max_len: int | None
    pad_to_max_len: bool
    multiple: int  # of a batch's width
    words: WordMarks | None  # if a word's pieces share their fate

    @property
    def width(self) -> int | None:
        return self.max_len if self.pad_to_max_len else None

    def lengths(self, stored: Array) -> Array:
        """Return the lengths that rows of these stored lengths have in a batch."""
        return cut_to(stored + self.framing.count, self.max_len)


class MaskedBuilder:
    """A token's fate is a hash of its row's key, that row's stored number and its place in it."""

    def __init__(self, layout: MaskedLayout, data: RowColumns) -> None:
        self._layout, self._data = layout, data
        is_text = np.ones(layout.vocabulary, bool)
        is_text[layout.special] = False
        self._text = np.flatnonzero(is_text)
        runs = np.split(layout.special, 1 + np.flatnonzero(np.diff(layout.special) > 1))
        self._special_runs = [(int(run[0]), int(run[-1])) for run in runs]

    def build(self, rows: BatchRows, sizes: Array) -> list[Arrays]:
        layout, spans, stored = self._layout, rows.spans, rows.spans.rows
        values, starts, bare = self._data.ids[TEXT].gather(stored, spans.starts, layout.max_len)
        bare = np.minimum(bare, spans.lengths)
        grid = Grid(layout.lengths(bare), sizes, layout.width, layout.multiple)
        ids = grid.fill(values, starts, layout.framing, layout.vocabulary - 1)

        keys = keys_for(rows.keys, stored) + spans.starts.astype(np.uint64)
        draws = own_draws = keys_along(keys, grid.widths)
        if layout.words is not None:
            draws = draws.take(layout.words.firsts(ids, grid.starts))
        chosen = self._chosen(ids, draws, grid)
        labels = np.full(grid.size, NO_LOSS, np.int32)
        labels[chosen] = original = ids.take(chosen)
        fates = keys_for(1, draws.take(chosen))
        ids[chosen] = layout.mask
        others = np.flatnonzero(fates < 2 * _TENTH)  # half of them get random text, half stay
        random = self._text[below(keys_for(1, own_draws.take(chosen[others])), len(self._text))]
        ids[chosen[others]] = np.where(fates[others] < _TENTH, random, original[others])

        flat = {"input_ids": ids, "attention_mask": grid.attention(), "labels": labels}
        columns = {name: grid.matrices(array) for name, array in flat.items()}
        fields = by_row(self._data.fields, stored, sizes)
        return as_batches({**columns, "index": per_batch(rows.index, sizes), **fields})

    def _chosen(self, ids: Array, draws: Array, grid: Grid) -> Array:
        """Return the places of the labels. A row that drew none gets its text's lowest draw.

        Where a row has only special tokens, those between its BOS and EOS stand in for text.
        """
        framing, threshold = self._layout.framing, int(self._layout.probability * 2**32)
        if not (self._layout.probability and len(ids)):
            return np.empty(0, np.int64)
        is_special = np.zeros(len(ids), bool)  # padding is special too
        for first, last in self._special_runs:  # comparing is several times faster than looking up
            is_special |= (ids >= first) & (ids <= last)
        scores = draws | np.negative(is_special, dtype=np.uint32)
        lowest = np.minimum.reduceat(scores, grid.starts)
        # The pieces of a whole word share their draw, and so are chosen together.
        highest_chosen = np.minimum(np.maximum(lowest, max(threshold - 1, 0)), _SPECIAL - 1)
        chosen = np.flatnonzero(scores <= highest_chosen.repeat(grid.widths))

        rows = np.flatnonzero((lowest == _SPECIAL) & (grid.lengths > framing.count))
        if not len(rows):
            return chosen
        lengths = grid.lengths[rows] - framing.count
        places = expand(grid.starts[rows] + (framing.bos is not None), lengths)
        lowest = np.minimum.reduceat(draws[places], lengths.cumsum() - lengths)
        return np.concatenate([chosen, places[draws[places] == lowest.repeat(lengths)]])

    def blank(self, batch: Arrays) -> None:
        batch["labels"][:] = NO_LOSS

    def label_counts(self, rows: BatchRows) -> None:
        return None

    def token_counts(self, rows: BatchRows) -> Array:
        left = self._data.ids[TEXT].lengths(rows.spans.rows) - rows.spans.starts
        return self._layout.lengths(np.minimum(left, rows.spans.lengths))

    def contents(self, rows: BatchRows) -> tuple[Array, Array]:
        return rows.contents()
