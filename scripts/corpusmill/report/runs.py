"""Rows with their verdicts, a bounded run at a time: of an artifact here, or of a preview."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

import numpy as np

from corpusmill.cleaning.verdicts import KEPT
from corpusmill.report.dropped import dropped_row
from corpusmill.report.shown import ShownRow, Side
from corpusmill.shards.links import packed_places
from corpusmill.store.record import Record
from loaders.format.columns import Array, ScalarColumn, one_row, python_values
from loaders.format.manifest import Group
from loaders.format.rows import Dropped, Rows
from loaders.format.segments import each_segment, open_dropped, open_rows
from loaders.tokenizer import Tokenizer

RUN_ROWS = 1 << 20


class JudgedRun(Protocol):
    """Rows of one group."""

    @property
    def group(self) -> Group: ...

    def __len__(self) -> int: ...

    def verdicts(self) -> tuple[Array, Sequence[str]]:
        """Each row's position in the reasons, of which the first is KEPT; and the reasons."""

    def numbers(self, name: str) -> Array:
        """float64 [rows]: a field or a score, with NaN for a null."""

    def shown(self, row: int) -> ShownRow: ...


@dataclass(frozen=True)
class StoredRun:
    """Kept rows or dropped ones, of one segment."""

    record: Record
    tokenizers: dict[str, Tokenizer]  # by side
    group: Group
    split: str
    stored: Rows | Dropped
    rows: range
    takes_stored_text: bool  # or else kept rows are decoded

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def places(self) -> Array:
        """These are int64 [rows], and equal for the rows that start on one line of one file."""
        return packed_places(self.part_of(self.stored.file), self.part_of(self.stored.line))

    def part_of(self, values: Array) -> Array:
        """Return the run's part of one of the segment's arrays."""
        return values[self.rows.start : self.rows.stop]

    def verdicts(self) -> tuple[Array, Sequence[str]]:
        if isinstance(self.stored, Rows):
            return np.zeros(len(self), np.uint8), (KEPT,)
        return self.part_of(self.stored.reason), self.record.manifest.reasons

    def numbers(self, name: str) -> Array:
        field = self.stored.fields[name]
        assert isinstance(field, ScalarColumn)
        values, is_null = field.take(np.arange(self.rows.start, self.rows.stop))
        return np.where(is_null, np.nan, values)

    def kept_texts(self, row: int, decoded: bool = False) -> list[str]:
        """Return a kept row by side. It is decoded where its text is not stored, or not wanted."""
        assert isinstance(self.stored, Rows)
        if self.stored.text and self.takes_stored_text and not decoded:
            return [self.stored.text[side].string(self.rows[row]) for side in self.tokenizers]
        found = []
        for side, tags in zip(self.tokenizers, self.group.prefixes, strict=True):
            ids = one_row(self.stored.ids[side], self.rows[row])
            decode = self.tokenizers[side].decode
            found.append("" if ids is None else decode(ids[len(tags) :], keep_special=True))
        return found

    def shown(self, row: int) -> ShownRow:
        stored, at, corpus = self.stored, self.rows[row], self.group.corpus
        if isinstance(stored, Dropped):
            return dropped_row(self.record, self.split, stored, at)
        sides = (
            Side.of(side, lang, self.record.origin(corpus, int(stored.file[at]), lang), text)
            for side, lang, text in zip(
                self.tokenizers, self.group.langs, self.kept_texts(row), strict=True
            )
        )
        fields = {
            x: python_values(column, np.array([at]))[0] for x, column in stored.fields.items()
        }
        return ShownRow(self.split, corpus, int(stored.line[at]), tuple(sides), fields)


def stored_runs(
    record: Record, splits: Sequence[str] | None = None, *, is_shared: bool = False
) -> Iterator[StoredRun]:
    """Yield the kept and the dropped rows of some splits, or else of all.

    What `is_shared` takes no text from before the hook.
    """
    manifest = record.manifest
    takes_stored_text = not (is_shared and manifest.has_unhooked_text)
    tokenizers = {side: record.tokenizer(side) for side in manifest.columns}
    for split in manifest.splits if splits is None else splits:
        kept = each_segment(open_rows(record.folder, manifest, split))
        segments: Iterator[Rows | Dropped] = chain(
            kept, open_dropped(record.folder, manifest, split)
        )
        for stored in segments:
            group = stored.classes[0, 0] if isinstance(stored, Rows) else stored.group[0]
            where = record, tokenizers, manifest.groups[group], split, stored
            for start in range(0, len(stored), RUN_ROWS):
                rows = range(start, min(start + RUN_ROWS, len(stored)))
                yield StoredRun(*where, rows, takes_stored_text)
