"""Batches of source and target."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loaders.batches.builder import Arrays, as_batches
from loaders.batches.fields import by_row
from loaders.batches.padding import Framing, Grid, cut_to, per_batch
from loaders.batches.prompts import joined
from loaders.batches.row_columns import RowColumns
from loaders.format.columns import MISSING, Array, Gathered, strings
from loaders.format.schema import PROMPT, SOURCE, TARGET
from loaders.plans.runs import edges_of
from loaders.plans.spans import BatchRows
from loaders.split import Split
from loaders.views.prompts import prompt_lengths


@dataclass(frozen=True)
class PairLayout:
    """How stored rows become a batch. It holds no data, so a collate function can carry it."""

    source: Framing
    target: Framing
    start: int  # the first id of target_input
    max_len: int | None
    source_as_prompt: bool
    falling_source: bool
    time_major: bool
    multiple: int  # of a batch's widths

    def whole_lengths(self, source: Array, target: Array) -> tuple[Array, Array]:
        """Return both sides' lengths before any cut, from stored lengths."""
        source = np.where(source == MISSING, 0, source + self.source.count)
        target = target + self.target.count
        if self.source_as_prompt:
            return np.zeros_like(source), source + target
        return source, target

    def whole_width(self, source: Array, target: Array) -> Array:
        """Return the longer side's length before any cut, from stored lengths."""
        widths: Array = np.maximum(*self.whole_lengths(source, target))
        return widths

    def lengths(self, source: Array, target: Array) -> tuple[Array, Array]:
        """Return the lengths that sides of these stored lengths have in a batch."""
        source, target = self.whole_lengths(source, target)
        return cut_to(source, self.max_len), cut_to(target, self.max_len)

    def prompt_lengths(self, data: RowColumns, stored: Array) -> Array:
        """Return how much of each row's `target` is its prompt, before any cut."""
        lengths: Array = prompt_lengths(data.ids, stored) + (self.target.bos is not None)
        if self.source_as_prompt:
            lengths += data.ids[SOURCE].lengths(stored) + 1  # with EOS, unless it is MISSING (-1)
        return lengths


def by_falling_source(data: RowColumns, rows: BatchRows, sizes: Array) -> Array:
    """Return the indices that put each batch's rows in that order."""
    lengths = data.ids[SOURCE].lengths(rows.spans.rows)
    return np.asarray(np.lexsort([-lengths, np.arange(len(sizes)).repeat(sizes)]))


def pair_contents(data: RowColumns, rows: BatchRows, falling_source: bool) -> tuple[Array, Array]:
    """Return `Builder.contents` for one batch of pairs, which may be sorted by their sources."""
    if not falling_source:
        return rows.contents()
    return np.arange(len(rows)), by_falling_source(data, rows, np.array([len(rows)]))


def references(data: RowColumns, stored: Array, sizes: Array) -> list[Any]:
    """Return each batch's targets as text."""
    return [strings(data.text[TARGET], rows) for rows in per_batch(stored, sizes)]


@dataclass(frozen=True)
class PairBuilder:
    layout: PairLayout
    data: RowColumns
    with_reference: bool = False
    languages: Split | None = None  # if batches say their languages

    def build(self, rows: BatchRows, sizes: Array) -> list[Arrays]:
        layout, ids = self.layout, self.data.ids
        if layout.falling_source:
            rows = rows[by_falling_source(self.data, rows, sizes)]
        stored = rows.spans.rows
        sources, targets = ids[SOURCE].gather(stored), ids[TARGET].gather(stored)
        source_len, target_len = layout.lengths(sources.lengths, targets.lengths)
        is_cut = None
        if layout.max_len is not None:
            is_cut = target_len < layout.whole_lengths(sources.lengths, targets.lengths)[1]
        if layout.source_as_prompt:
            targets = joined(ids, stored, (SOURCE, TARGET), layout.source.eos)

        source, target = (
            Grid(x, sizes, multiple=layout.multiple) for x in (source_len, target_len)
        )
        flat = target.fill(targets.values, targets.starts, layout.target, layout.start, is_cut)
        matrices = {
            SOURCE: source.matrices(source.fill(sources.values, sources.starts, layout.source)),
            TARGET: target.matrices(flat),
        }
        vectors = {"source_len": source_len, "target_len": target_len, "index": rows.index}
        if layout.target.bos is None:
            matrices["target_input"] = target.matrices(self._shifted(flat, target))
        if PROMPT in ids or layout.source_as_prompt:
            matrices[PROMPT], vectors["prompt_len"] = self._prompts(stored, targets, sizes)
        if layout.time_major:
            matrices = {name: [m.T for m in column] for name, column in matrices.items()}

        columns: dict[str, list[Any]] = {
            **matrices,
            **{name: per_batch(column, sizes) for name, column in vectors.items()},
            **self._strings(stored, sizes),
            **by_row(self.data.fields, stored, sizes),
        }
        return as_batches(columns)

    def blank(self, batch: Arrays) -> None:
        batch["target"][:] = self.layout.target.pad
        batch["target_len"][:] = 0
        if "target_input" in batch:  # its start stays: attention to nothing at all is NaN
            batch["target_input"].flat[1:] = self.layout.target.pad

    def label_counts(self, rows: BatchRows) -> Array:
        """Return `target_len`, without a BOS. A prompt counts, as it is part of `target`."""
        return self._lengths(rows)[1] - (self.layout.target.bos is not None)

    def token_counts(self, rows: BatchRows) -> Array:
        return np.asarray(np.add(*self._lengths(rows)))

    def contents(self, rows: BatchRows) -> tuple[Array, Array]:
        return pair_contents(self.data, rows, self.layout.falling_source)

    def _lengths(self, rows: BatchRows) -> tuple[Array, Array]:
        sides = (self.data.ids[side].lengths(rows.spans.rows) for side in (SOURCE, TARGET))
        return self.layout.lengths(*sides)

    def _shifted(self, target: Array, grid: Grid) -> Array:
        shifted = np.empty_like(target)
        shifted[1:] = target[:-1]
        shifted[grid.padding] = self.layout.target.pad
        shifted[grid.starts] = self.layout.start
        return shifted

    def _prompts(self, stored: Array, targets: Gathered, sizes: Array) -> tuple[list[Array], Array]:
        """Return each batch's matrix, and each row's length."""
        layout = self.layout
        grid = Grid(cut_to(layout.prompt_lengths(self.data, stored), layout.max_len), sizes)
        framing = Framing(layout.target.bos, None, layout.target.pad)
        flat = grid.fill(targets.values, targets.starts, framing)
        return grid.matrices(flat), grid.lengths

    def _strings(self, stored: Array, sizes: Array) -> dict[str, list[object]]:
        found: dict[str, list[object]] = {}
        if self.with_reference:
            found["reference"] = references(self.data, stored, sizes)
        if self.languages is not None:
            firsts, origins = stored[edges_of(sizes)[:-1]], self.data.stored
            groups = self.languages.group_of(firsts if origins is None else origins[firsts])
            langs = [self.languages.groups[group].langs for group in groups]
            found["source_lang"], found["target_lang"] = ([x[n] for x in langs] for n in (0, -1))
        return found
