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
_SHORTEST_TURN = 3  # tokens: a header, some text and an end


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
        prompts = np.minimum(prompts.ravel(), grid.lengths)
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
        return np.asarray((self._lengths(stored) - self._prompt_lengths(stored)).clip(0))

    def _lengths(self, stored: Array) -> Array:
        return cut_to(np.column_stack([x.lengths(stored) for x in self.answers]), self.max_len)

    def _prompt_lengths(self, stored: Array) -> Array:
        """Return [rows, 2]: where each answer's first label is, or its end if either has none."""
        lengths = np.column_stack([answer.lengths(stored) for answer in self.answers])
        prompts = lengths.copy()
        for answer, whole, firsts in zip(self.answers, lengths.T, prompts.T, strict=True):
            rows, starts, _ = answer.label_spans(stored, np.zeros_like(stored), whole, True)
            np.minimum.at(firsts, rows, starts)
        is_unanswered = (prompts == lengths).any(axis=1)
        joined = self._joined_rows(stored, prompts)
        prompts[joined] = prompts[joined].min(axis=1, keepdims=True)
        prompts[is_unanswered] = lengths[is_unanswered]
        return prompts

    def _joined_rows(self, stored: Array, prompts: Array) -> Array:
        """Return the rows in which a token joins the prompt's end to the start of only one answer.

        The labels of two conversations also start apart if a turn that is not learnt comes first.
        """
        gaps = np.ptp(prompts, axis=1)
        if self.answers[0].data.loss is None:
            return np.flatnonzero(gaps)
        if not len(rows := np.flatnonzero((gaps > 0) & (gaps < _SHORTEST_TURN))):
            return rows
        lengths = prompts[rows].min(axis=1)
        chosen, rejected = (x.ids(stored[rows], np.zeros_like(rows), lengths) for x in self.answers)
        return np.setdiff1d(rows, rows.repeat(lengths)[chosen != rejected])


def chosen_first(batch: Arrays) -> Arrays:
    """Return the batch with each matrix as [2 * rows, width]."""
    return batch | {name: np.concatenate(np.moveaxis(batch[name], 2, 0)) for name in _MATRICES}
