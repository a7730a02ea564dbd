"""Batches of preferences: each row's prompt with its chosen answer, and with its rejected one."""

from dataclasses import dataclass

import numpy as np

from loaders.batches.builder import Arrays, as_batches
from loaders.batches.causal_rows import CausalRows, causal_lengths
from loaders.batches.fields import Fields, by_row
from loaders.batches.padding import Framing, Grid, copy_short, cut_to, per_batch
from loaders.batches.row_columns import RowColumns
from loaders.format.columns import Array
from loaders.format.schema import REJECTED, TARGET, TEXT, Schema
from loaders.plans.runs import edges_of
from loaders.plans.spans import BatchRows

_MATRICES = "input_ids", "attention_mask", "completion_mask"


def answer_lengths(framing: Framing, *sides: Array) -> Array:
    """Return [rows, 2], from each side's stored lengths: the row with either answer."""
    return np.column_stack([causal_lengths(framing, answer) for answer in sides[-2:]])


@dataclass(frozen=True)
class PreferenceBuilder:
    """Its matrices are [rows, width, 2], which a mix joins row by row. `chosen_first` ends them."""

    answers: tuple[CausalRows, ...]  # the plain rows of the chosen answers, and of the rejected
    fields: Fields
    max_len: int | None
    multiple: int  # of a batch's width

    @classmethod
    def of(
        cls, schema: Schema, framing: Framing, max_len: int | None, multiple: int, data: RowColumns
    ) -> "PreferenceBuilder":
        if schema.is_chat:
            plain = [
                RowColumns({TEXT: data.ids[side]}, {}, {}, data.spans[schema.spans_of(side)[0]])
                for side in schema.sides
            ]
        else:
            plain = [data, RowColumns({**data.ids, TARGET: data.ids[REJECTED]}, {}, {})]
        return cls(tuple(CausalRows(framing, x) for x in plain), data.fields, max_len, multiple)

    def build(self, rows: BatchRows, sizes: Array) -> list[Arrays]:
        stored = rows.spans.rows
        lengths, prompts = self._lengths(stored), self._prompt_lengths(stored)
        by_answer = zip(self.answers, lengths.T, strict=True)
        ids = np.concatenate([x.ids(stored, np.zeros_like(stored), n) for x, n in by_answer])
        # From here on, each chosen row is followed by its rejected one.
        starts = edges_of(lengths.T.ravel())[:-1].reshape(2, -1).T.ravel()
        grid = Grid(lengths.ravel(), 2 * sizes, multiple=self.multiple)
        prompts = np.minimum(prompts.repeat(2), grid.lengths)
        runs = np.column_stack([prompts, grid.lengths - prompts, grid.widths - grid.lengths])
        flat = (
            grid.spread(copy_short(ids, starts, grid.lengths), self.answers[0].framing.pad),
            grid.attention(),
            np.tile(np.array([0, 1, 0], np.uint8), len(runs)).repeat(runs.ravel()),
        )
        columns = {
            name: [x.reshape(-1, 2, x.shape[1]).swapaxes(1, 2) for x in grid.matrices(values)]
            for name, values in zip(_MATRICES, flat, strict=True)
        }
        fields = by_row(self.fields, stored, sizes)
        return as_batches({**columns, "index": per_batch(rows.index, sizes), **fields})

    def blank(self, batch: Arrays) -> None:
        batch["completion_mask"][:] = 0

    def label_counts(self, rows: BatchRows) -> Array:
        return np.asarray(self.completion_lengths(rows.spans.rows).sum(axis=1))

    def token_counts(self, rows: BatchRows) -> Array:
        return np.asarray(self._lengths(rows.spans.rows).sum(axis=1))

    def contents(self, rows: BatchRows) -> tuple[Array, Array]:
        return rows.contents()

    def completion_lengths(self, stored: Array) -> Array:
        """Return [rows, 2]."""
        return np.asarray((self._lengths(stored) - self._prompt_lengths(stored)[:, None]).clip(0))

    def _lengths(self, stored: Array) -> Array:
        return cut_to(np.column_stack([x.lengths(stored) for x in self.answers]), self.max_len)

    def _prompt_lengths(self, stored: Array) -> Array:
        """Return where the first label of either answer is, or the row's end if one has none.

        The two differ where a token joins the prompt's end to the start of only one answer.
        """
        lengths = [answer.lengths(stored) for answer in self.answers]
        longest = np.maximum(*lengths)
        prompts, is_answered = longest.copy(), np.ones(len(stored), bool)
        for answer, whole in zip(self.answers, lengths, strict=True):
            rows, starts, _ = answer.label_spans(stored, np.zeros_like(stored), whole, True)
            np.minimum.at(prompts, rows, starts)
            is_answered &= np.bincount(rows, minlength=len(stored)) > 0
        return np.where(is_answered, prompts, longest)


def chosen_first(batch: Arrays) -> Arrays:
    """Return the batch with each matrix as [2 * rows, width]."""
    return batch | {name: np.concatenate(np.moveaxis(batch[name], 2, 0)) for name in _MATRICES}
