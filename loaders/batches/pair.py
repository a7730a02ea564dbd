"""Batches of source and target."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from loaders.batches.builder import Arrays, as_batches
from loaders.batches.padding import Grid, Marks, per_batch, read, spans
from loaders.batches.source import Source
from loaders.plans.runs import edges_of, expand
from loaders.rows import NO_SOURCE, PROMPT, Array
from loaders.split import Split


@dataclass(frozen=True)
class PairForm:
    """How stored rows become a batch. It holds no data, so a collate function can carry it."""

    source: Marks
    target: Marks
    start: int  # the first id of target_input
    max_len: int | None
    source_as_prompt: bool
    falling_source: bool
    time_major: bool

    def lengths(self, source: Array, target: Array) -> tuple[Array, Array]:
        """Lengths in a batch, from stored lengths."""
        source = np.where(source == NO_SOURCE, 0, source + self.source.count)
        target = target + self.target.count
        if self.source_as_prompt:
            source, target = np.zeros_like(source), source + target
        return self.cut(source), self.cut(target)

    def cut(self, lengths: Array) -> Array:
        return lengths if self.max_len is None else np.minimum(lengths, self.max_len)


@dataclass(frozen=True)
class PairBuilder:
    form: PairForm
    data: Source
    references: Split | None = None  # if batches carry `reference`
    languages: Split | None = None  # if batches say their languages

    def build(self, rows: Array, sizes: Array) -> list[Arrays]:
        form, ids = self.form, self.data.ids
        if form.falling_source:
            lengths = self._source_spans(self.data.stored(rows))[1]
            rows = rows[np.lexsort([-lengths, np.arange(len(sizes)).repeat(sizes)])]
        stored = self.data.stored(rows)
        source_starts, source_bare = self._source_spans(stored)
        target_starts, target_bare = spans(ids["target"], stored)
        source_len, target_len = form.lengths(source_bare, target_bare)
        values = ids["target"].values
        if form.source_as_prompt:
            values, target_starts, _ = self._joined(stored, "source", "target")

        source, target = Grid(source_len, sizes), Grid(target_len, sizes)
        flat = target.gather(values, target_starts, form.target, form.start)
        matrices = {
            "source": source.matrices(
                source.gather(ids["source"].values, source_starts, form.source)
            ),
            "target": target.matrices(flat),
        }
        by_row = {"source_len": source_len, "target_len": target_len, "index": rows}
        if form.target.bos is None:
            matrices["target_input"] = target.matrices(self._shifted(flat, target))
        if PROMPT in ids or form.source_as_prompt:
            matrices[PROMPT], by_row["prompt_len"] = self._prompts(stored, sizes)
        if form.time_major:
            matrices = {name: [m.T for m in column] for name, column in matrices.items()}

        columns: dict[str, list[Any]] = {
            **matrices,
            **{name: per_batch(column, sizes) for name, column in by_row.items()},
            **self._strings(stored, sizes),
        }
        return as_batches(columns)

    def blank(self, batch: Arrays) -> None:
        batch["target"][:] = self.form.target.pad
        batch["target_len"][:] = 0
        if "target_input" in batch:  # its start stays: attention to nothing at all is NaN
            batch["target_input"].flat[1:] = self.form.target.pad

    def _source_spans(self, stored: Array) -> tuple[Array, Array]:
        starts, lengths = spans(self.data.ids["source"], stored)
        if self.data.no_source is not None:
            lengths[self.data.no_source[stored]] = NO_SOURCE
        return starts, lengths

    def _shifted(self, target: Array, grid: Grid) -> Array:
        shifted = np.empty_like(target)
        shifted[1:] = target[:-1]
        shifted[grid.padding] = self.form.target.pad
        shifted[grid.starts] = self.form.start
        return shifted

    def _joined(self, stored: Array, *columns: str) -> tuple[Array, Array, Array]:
        """Each row's columns end to end, EOS after the source: the values, starts and lengths."""
        parts = []
        for column in columns:
            if column == "source":
                starts, lengths = self._source_spans(stored)
                parts.append((column, starts, lengths + 1))  # 0 where there is no source
            else:
                parts.append((column, *spans(self.data.ids[column], stored)))
        edges = edges_of(np.sum([lengths for *_, lengths in parts], axis=0))
        joined, at = np.empty(edges[-1], np.uint32), edges[:-1]
        for column, starts, lengths in parts:
            values = self.data.ids[column].values
            joined[expand(at, lengths)] = read(values, expand(starts, lengths))
            at = at + lengths
            if column == "source":
                joined[at[lengths > 0] - 1] = self.form.source.eos
        return joined, edges[:-1], np.diff(edges)

    def _prompts(self, stored: Array, sizes: Array) -> tuple[list[Array], Array]:
        """Each batch's matrix, and each row's length."""
        form = self.form
        columns = [PROMPT] * (PROMPT in self.data.ids) + ["source"] * form.source_as_prompt
        values, starts, bare = self._joined(stored, *columns)
        marks = Marks(form.target.bos, None, form.target.pad)
        grid = Grid(form.cut(bare + marks.count), sizes)
        flat = grid.gather(values, starts, marks)
        cut = grid.lengths < bare + marks.count  # keeps its last id, as a cut row keeps EOS
        flat[(grid.starts + grid.lengths - 1)[cut]] = values[(starts + bare - 1)[cut]]
        return grid.matrices(flat), grid.lengths

    def _strings(self, stored: Array, sizes: Array) -> dict[str, list[object]]:
        strings: dict[str, list[object]] = {}
        if self.references is not None:
            string = self.references.rows.text["target"].string
            strings["reference"] = [list(map(string, rows)) for rows in per_batch(stored, sizes)]
        if self.languages is not None:
            groups = self.languages.group_of(stored[edges_of(sizes)[:-1]])
            langs = [self.languages.groups[group].langs for group in groups]
            strings["source_lang"], strings["target_lang"] = map(list, zip(*langs, strict=True))
        return strings
