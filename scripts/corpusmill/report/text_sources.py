"""The two places that have the text of an artifact's dropped rows: the work folder and the inputs.

Both are fastest when they are asked for rows in the order of reading.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.arrays import repeats, to_numpy
from corpusmill.config.recipe import InputFiles, Recipe
from corpusmill.keys import Keyed
from corpusmill.models import TRAIN
from corpusmill.planning.scatter import reader_settings
from corpusmill.readers import Block, read
from corpusmill.report.shown import RowPlace
from corpusmill.shards.published import published_shards
from corpusmill.shards.receipts import Receipt
from corpusmill.shards.table import PlannedShard, ShardFiles, with_lines
from corpusmill.shards.text import (
    FILE,
    LINE,
    EditCounts,
    EditExample,
    TextShard,
    cause_column,
    field_column,
)
from corpusmill.shards.verdicts import VERDICTS
from corpusmill.shards.version import version_in
from corpusmill.store.record import Record
from loaders.errors import InputError
from loaders.format.columns import Array

_Position = tuple[int, int, int]  # a row's file, line and repeat


@dataclass(frozen=True)
class RowText:
    sides: list[str]  # a malformed side has its cause
    fields: dict[str, str | None]  # those of text


@dataclass(frozen=True)
class RowsAsBuilt:
    """Consecutive rows, at least one. The arrays are [rows], and ascend together."""

    files: Array
    lines: Array
    repeats: Array
    sides: Sequence[pa.Array | pa.ChunkedArray]
    causes: Sequence[pa.Array | pa.ChunkedArray]  # by side, if rows may be malformed
    fields: dict[str, pa.Array | pa.ChunkedArray]
    name: str  # all rows under one name have the same text
    is_as_read: bool = True  # or else as edits and the hook left it

    def position(self, row: int) -> _Position:
        return int(self.files[row]), int(self.lines[row]), int(self.repeats[row])

    def text_at(self, wanted: _Position) -> RowText | None:
        low, high = self.files.searchsorted([wanted[0], wanted[0] + 1])
        row = low + self.lines[low:high].searchsorted(wanted[1])
        if row < high:
            row += wanted[2] - self.repeats[row]
        if not (low <= row < high and self.position(row) == wanted):
            return None
        causes = [column[row].as_py() for column in self.causes] or [None] * len(self.sides)
        sides = [x or side[row].as_py() or "" for x, side in zip(causes, self.sides, strict=True)]
        return RowText(sides, {name: x[row].as_py() for name, x in self.fields.items()})


def _text_fields(record: Record) -> list[str]:
    fields = record.manifest.row_schema.of_kind("field")
    return [name for name, spec in fields.items() if spec.type == "text"]


class WorkText:
    """The rows as the hook left them, from the shards that a version was built of."""

    def __init__(self, record: Record, work: Path) -> None:
        self._record, self._work = record, work
        self._intact: dict[str, bool] = {}
        self._slices: dict[tuple[int, int], list[tuple[_Position, PlannedShard]]] = {}
        self._open: tuple[tuple[int, str], RowsAsBuilt] | None = None

    def find(self, place: RowPlace) -> RowText | None:
        firsts = self._first_files.get(place.group)
        if not firsts:
            return None
        key, wanted = (place.group, firsts[bisect_right(firsts, place.file) - 1]), place[1:4]
        slices = self._slices_of(key)
        if (number := bisect_left(slices, wanted, key=lambda item: item[0])) == len(slices):
            return None
        shard = slices[number][1]
        if not self._open or self._open[0] != (id(shard), place.split):
            prepared = shard.files.prepared[shard.splits.index(place.split)]
            if not self._is_intact(prepared.file):
                return None
            self._open = (id(shard), place.split), self._rows(shard.files, prepared)
        return self._open[1].text_at(wanted)

    def edit_examples(self, key: str) -> Iterator[tuple[EditExample, int, int, int]]:
        """Yield those of kept rows, each with its group, file and line. There must be no hook."""
        for (group, _), shards in self._shards.items():
            for _, shard in self._by_last_row(shards):
                files, edited = shard.files, shard.files.prepared[0]
                if edited == files.text or not all(
                    map(self._is_intact, (edited.file, files.filtered))
                ):
                    continue
                is_kept = VERDICTS.read(self._work / files.filtered).verdicts.kept
                rows = self._rows(files, edited)
                for example in EditCounts.read(self._placed(edited).file).examples.get(key, ()):
                    if is_kept[example.row]:
                        yield example, group, *rows.position(example.row)[:2]

    def has_group(self, group: int) -> bool:
        """Tell whether `scan` can give all rows of a group."""
        firsts = self._first_files.get(group, [])
        shards = [shard for first in firsts for shard in self._shards[group, first]]
        texts = (text.file for x in shards for text in (x.files.text, *x.files.prepared))
        return bool(shards) and all(map(self._is_intact, [*texts, *(x.clean for x in shards)]))

    def scan(self, group: int, *, with_prepared: bool) -> Iterator[RowsAsBuilt]:
        """Yield each shard's rows as they were read, and perhaps in each form that differs."""
        for first in self._first_files[group]:
            for _, shard in self._slices_of((group, first)):
                prepared = shard.files.prepared if with_prepared else ()
                for text in dict.fromkeys([shard.files.text, *prepared]):
                    yield self._rows(shard.files, text)

    def _slices_of(self, key: tuple[int, int]) -> list[tuple[_Position, PlannedShard]]:
        if key not in self._slices:
            self._slices[key] = self._by_last_row(self._shards[key])
        return self._slices[key]

    @cached_property
    def _shards(self) -> dict[tuple[int, int], list[PlannedShard]]:
        """Return the shards of the last build that made this version, by group and first file."""
        outputs = sorted((self._work / "publish").glob("[!.]*"), key=lambda x: -x.stat().st_mtime)
        found: dict[tuple[int, int], list[PlannedShard]] = {}
        for path in outputs:
            is_ours = version_in(path) == self._record.manifest.version
            if is_ours and self._is_intact(f"publish/{path.name}"):
                for shard in published_shards(path):
                    found.setdefault((shard.group, shard.files.first_file), []).append(shard)
            if found:  # the output of a `PointTask` has the version too, but no shards
                break
        return found

    @cached_property
    def _first_files(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {}
        for group, first_file in sorted(self._shards):
            found.setdefault(group, []).append(first_file)
        return found

    def _by_last_row(self, shards: list[PlannedShard]) -> list[tuple[_Position, PlannedShard]]:
        """Return each shard that has rows, with the position of its last one."""
        if not all(self._is_intact(x.clean) and self._is_intact(x.files.text.file) for x in shards):
            return []
        parts = (x.earlier_part and str(self._work / x.earlier_part) for x in shards)
        placed = [
            x.model_copy(update={"earlier_part": y}) for x, y in zip(shards, parts, strict=True)
        ]
        found = []
        for shard, files in zip(shards, with_lines(placed), strict=True):
            if len(self._placed(files.text).read()):
                last = self._rows(files, files.text).position(-1)
                found.append((last, shard.model_copy(update={"files": files})))
        return found

    def _rows(self, files: ShardFiles, prepared: TextShard) -> RowsAsBuilt:
        text = self._placed(files.text)
        as_read, table = text.read(), self._placed(prepared).read()
        causes = map(cause_column, text.columns)
        fields = {name: field_column(name) for name in _text_fields(self._record)}
        return RowsAsBuilt(
            files=to_numpy(as_read[FILE]) + files.first_file,
            lines=to_numpy(as_read[LINE]) + files.lines_before,
            repeats=text.repeats(),
            sides=[table[column] for column in prepared.columns],
            causes=[as_read[x] for x in causes if x in as_read.column_names],
            fields={name: as_read[x] for name, x in fields.items() if x in as_read.column_names},
            name=prepared.model_dump_json(),
            is_as_read=prepared == files.text,
        )

    def _placed(self, text: TextShard) -> TextShard:
        return text.model_copy(update={"file": str(self._work / text.file)})

    def _is_intact(self, output: str) -> bool:
        if output not in self._intact:
            receipt = Receipt.read(self._work, output)
            path = self._work / output
            self._intact[output] = receipt is not None and receipt.checksums.match_quickly(path)
        return self._intact[output]


class InputText:
    """The rows as they are read, from the input files that still have their recorded digest."""

    def __init__(self, record: Record, base: Path) -> None:
        self._record, self._base = record, base
        self._checked: dict[tuple[str, int], dict[str, Path] | None] = {}
        self._reading: Generator[RowsAsBuilt] | None = None
        self._open: tuple[int, RowsAsBuilt] | None = None  # with its group

    def find(self, place: RowPlace) -> RowText | None:
        wanted, (group, rows) = place[1:4], self._open or (None, None)
        is_ahead = rows and group == place.group and rows.position(0) <= wanted
        if not (rows and is_ahead and rows.files[0] == place.file):
            self._reading = self.scan(place.group, place.file)
            rows = next(self._reading, None)
        while rows and self._reading and rows.position(-1) < wanted:
            rows = next(self._reading, None)
        self._open = (place.group, rows) if rows else None
        return rows.text_at(wanted) if rows else None

    @cached_property
    def _recipe(self) -> Recipe:
        return Recipe.model_validate(self._record.recipe)

    def unchanged(self, corpus: str, file: int) -> dict[str, Path] | None:
        """Return an input's files by role, if they still are what the build read."""
        if (corpus, file) not in self._checked:
            self._checked[corpus, file] = self._unchanged(self._recipe.inputs[corpus][file])
        return self._checked[corpus, file]

    def scan(self, number: int, file: int) -> Generator[RowsAsBuilt]:
        """Yield the rows that a group has of one input, if that is unchanged."""
        group = self._record.manifest.groups[number]
        if (files := self.unchanged(group.corpus, file)) is None:
            return
        corpus = self._recipe.corpora[group.corpus]
        langs = sorted(set(columns := corpus.columns_of(group.langs)))
        sides, texts = list(map(langs.index, columns)), _text_fields(self._record)
        last_line, times = 0, 0  # how many rows so far have started on that line
        block: Block
        source = self._recipe.inputs[group.corpus][file]
        name = repr((reader_settings(corpus), columns, Keyed.of(source).fields))
        most, count = corpus.max_rows if source.split == TRAIN else None, 0
        for block in read(corpus, files, langs, allow_faults=True):
            if len(block.lines):
                repeated = repeats(block.lines) + times * (block.lines == last_line)
                last_line, times = block.lines[-1], repeated[-1] + 1
                fields = zip(corpus.fields, block.fields, strict=True)
                yield RowsAsBuilt(
                    files=np.full(len(block.lines), file),
                    lines=block.lines,
                    repeats=repeated,
                    sides=[block.texts[side] for side in sides],
                    causes=[block.causes[side] for side in sides],
                    fields={field: values for field, values in fields if field in texts},
                    name=f"{name} {count} {len(block.lines)}",
                )
            count += len(block.lines)
            if most and count >= most:
                return

    def _unchanged(self, source: InputFiles) -> dict[str, Path] | None:
        try:
            return {
                role: file.starting_at(self._base).checked() for role, file in source.files.items()
            }
        except (InputError, OSError):
            return None
