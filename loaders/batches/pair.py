"""Batches of source and target."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loaders.batches.builder import Arrays, as_batches
from loaders.batches.fields import by_row
from loaders.batches.padding import Framing, Grid, cut_to, per_batch
from loaders.batches.prompts import joined
from loaders.batches.row_columns import RowColumns
from loaders.format.columns import MISSING, Array, strings
from loaders.format.schema import PROMPT, SOURCE, TARGET
from loaders.plans.runs import edges_of
from loaders.split import Split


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

    def lengths(self, source: Array, target: Array) -> tuple[Array, Array]:
        """Lengths in a batch, from stored lengths."""
        source = np.where(source == MISSING, 0, source + self.source.count)
        target = target + self.target.count
        if self.source_as_prompt:
            source, target = np.zeros_like(source), source + target
        return self.cut(source), self.cut(target)

    def cut(self, lengths: Array) -> Array:
        return cut_to(lengths, self.max_len)


def by_falling_source(data: RowColumns, rows: Array, sizes: Array) -> Array:
    """Each batch's rows in that order."""
    lengths = data.ids[SOURCE].lengths(data.stored(rows))
    return np.asarray(rows[np.lexsort([-lengths, np.arange(len(sizes)).repeat(sizes)])])


@dataclass(frozen=True)
class PairBuilder:
    layout: PairLayout
    data: RowColumns
    with_reference: bool = False
    languages: Split | None = None  # if batches say their languages

    def build(self, rows: Array, sizes: Array) -> list[Arrays]:
        layout, ids = self.layout, self.data.ids
        if layout.falling_source:
            rows = by_falling_source(self.data, rows, sizes)
        stored = self.data.stored(rows)
        sources, targets = ids[SOURCE].gather(stored), ids[TARGET].gather(stored)
        source_len, target_len = layout.lengths(sources.lengths, targets.lengths)
        if layout.source_as_prompt:
            targets = joined(ids, stored, (SOURCE, TARGET), layout.source.eos)

        source, target = (
            Grid(x, sizes, multiple=layout.multiple) for x in (source_len, target_len)
        )
        flat = target.fill(targets.values, targets.starts, layout.target, layout.start)
        matrices = {
            SOURCE: source.matrices(source.fill(sources.values, sources.starts, layout.source)),
            TARGET: target.matrices(flat),
        }
        vectors = {"source_len": source_len, "target_len": target_len, "index": rows}
        if layout.target.bos is None:
            matrices["target_input"] = target.matrices(self._shifted(flat, target))
        if PROMPT in ids or layout.source_as_prompt:
            matrices[PROMPT], vectors["prompt_len"] = self._prompts(stored, sizes)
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

    def label_counts(self, rows: Array) -> Array:
        """`target_len`, without a BOS. A prompt counts, as it is part of `target`."""
        stored = self.data.stored(rows)
        _, lengths = self.layout.lengths(
            *(self.data.ids[x].lengths(stored) for x in (SOURCE, TARGET))
        )
        return lengths - (self.layout.target.bos is not None)

    def contents(self, rows: Array) -> tuple[Array, Array]:
        if self.layout.falling_source:
            rows = by_falling_source(self.data, rows, np.array([len(rows)]))
        return np.arange(len(rows)), self.data.stored(rows)

    def _shifted(self, target: Array, grid: Grid) -> Array:
        shifted = np.empty_like(target)
        shifted[1:] = target[:-1]
        shifted[grid.padding] = self.layout.target.pad
        shifted[grid.starts] = self.layout.start
        return shifted

    def _prompts(self, stored: Array, sizes: Array) -> tuple[list[Array], Array]:
        """Each batch's matrix, and each row's length."""
        layout = self.layout
        columns = [PROMPT] * (PROMPT in self.data.ids) + [SOURCE] * layout.source_as_prompt
        values, starts, bare = joined(self.data.ids, stored, columns, layout.source.eos)
        framing = Framing(layout.target.bos, None, layout.target.pad)
        grid = Grid(layout.cut(bare + framing.count), sizes)
        flat = grid.fill(values, starts, framing)
        cut = grid.lengths < bare + framing.count  # keeps its last id, as a cut row keeps EOS
        flat[(grid.starts + grid.lengths - 1)[cut]] = values[(starts + bare - 1)[cut]]
        return grid.matrices(flat), grid.lengths

    def _strings(self, stored: Array, sizes: Array) -> dict[str, list[object]]:
        found: dict[str, list[object]] = {}
        if self.with_reference:
            text = self.data.text[TARGET]
            found["reference"] = [strings(text, rows) for rows in per_batch(stored, sizes)]
        if self.languages is not None:
            groups = self.languages.group_of(stored[edges_of(sizes)[:-1]])
            langs = [self.languages.groups[group].langs for group in groups]
            found["source_lang"], found["target_lang"] = map(list, zip(*langs, strict=True))
        return found
