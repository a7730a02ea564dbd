"""A shard's rows with all their columns, from the files of several stages, as they are stored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import lengths, to_numpy, to_ragged
from corpusmill.cleaning.verdicts import BLOCKED, Verdicts
from corpusmill.keys import Output
from corpusmill.models import TRAIN, Model
from corpusmill.shards.filtered import ShardRows
from corpusmill.shards.ids import IdsFile
from corpusmill.shards.numbering import NAMED_MATCHES, lines_before
from corpusmill.shards.scores import read_scores
from corpusmill.shards.text import FIELD_TYPES, FILE, LINE, TextShard, field_column, recorded_text
from corpusmill.shards.tokenizer import TokenizerFile
from corpusmill.shards.verdicts import VERDICTS
from loaders.format.columns import SCALAR_TYPES, Array, Ragged, narrowest
from loaders.format.manifest import Group
from loaders.format.rows import MATCH
from loaders.format.schema import ColumnSpec, Schema

KeepText = bool | Literal["raw"]


class ShardFiles(Model):
    """Where a shard's columns are."""

    text: TextShard  # as read, with the fields
    prepared: tuple[TextShard, ...]  # by destination: as the hook left it, a column for each side
    filtered: Output
    ids: tuple[dict[str, Output], ...]  # by destination and column. A column not here is empty
    scores: dict[str, Output]  # by name
    first_file: int
    lines_before: int = 0  # in earlier parts of its file


class PlannedShard(Model):
    """A shard, and where its rows belong."""

    files: ShardFiles
    clean: Output
    group: int
    splits: tuple[str, ...]  # by destination
    earlier_part: Output | None  # as for `lines_before`


def rows_by_split(shards: Sequence[PlannedShard]) -> dict[str, tuple[ShardRows, ...]]:
    """Within a group, held-out rows follow those of the split's own files."""
    found: dict[str, list[ShardRows]] = {}
    for shard in shards:
        for number, split in enumerate(shard.splits):
            rows = ShardRows(filtered=shard.files.filtered, group=shard.group, destination=number)
            found.setdefault(split, []).append(rows)
    return {
        x: tuple(sorted(of_split, key=lambda r: (r.group, r.destination)))
        for x, of_split in found.items()
    }


def with_lines(shards: Sequence[PlannedShard]) -> Iterator[ShardFiles]:
    """Each shard's files, with the lines before it."""
    every = lines_before([shard.earlier_part for shard in shards])
    for shard, before in zip(shards, every, strict=True):
        yield shard.files.model_copy(update={"lines_before": before})


class TableLayout(Model):
    """How one group's rows are stored in one split."""

    row_schema: Schema
    id_types: tuple[str, ...]  # by side
    tags: tuple[tuple[int, ...], ...]  # by side
    with_text: bool  # of the kept rows
    is_raw: bool  # text is as read, and the dropped rows have theirs
    with_matches: bool

    @classmethod
    def of(
        cls,
        schema: Schema,
        group: Group,
        dictionaries: Sequence[TokenizerFile],
        split: str,
        keep_text: KeepText,
        has_matches: bool,
    ) -> "TableLayout":
        both = list(zip(dictionaries, group.prefixes, strict=True))
        return cls(
            row_schema=schema,
            id_types=tuple(narrowest(dictionary.size - 1).str for dictionary in dictionaries),
            tags=tuple(tuple(dictionary.tags[tag] for tag in tags) for dictionary, tags in both),
            with_text=bool(keep_text) or split != TRAIN,
            is_raw=keep_text == "raw",
            with_matches=has_matches and split == TRAIN,
        )

    def stores(self, spec: ColumnSpec, are_kept: bool) -> bool:
        """Return whether the kept rows, or the dropped ones, have this column."""
        if are_kept:
            return spec.kind != "text" or self.with_text
        is_text = "text" in (spec.kind, spec.type)
        return self.is_raw if is_text else spec.kind == "field"


@dataclass(frozen=True)
class ShardColumn:
    """One column of the schema, with a value for every row of a shard."""

    spec: ColumnSpec
    rows: pa.ChunkedArray
    dtype: np.dtype[Any]  # as stored
    tags: Sequence[int] = ()  # stored before each row that is not null

    def without_text(self, is_withheld: Array) -> "ShardColumn":
        """Return the column with a null in these rows, if it is one of text."""
        if not (pa.types.is_large_string(self.rows.type) and is_withheld.any()):
            return self
        texts = pc.if_else(is_withheld, pa.scalar(None, self.rows.type), self.rows)
        # It is copied, as Arrow may keep the bytes of a string that has become null.
        return replace(self, rows=texts.take(np.arange(len(texts))))

    def chunks(self, chosen: Array) -> Iterator[tuple[pa.Array, Array]]:
        """Each chunk that has chosen rows, and which those are."""
        start = 0
        for chunk in self.rows.chunks:
            if (in_chunk := chosen[start : start + len(chunk)]).any():
                yield chunk, in_chunk
            start += len(chunk)

    def missing(self, chunk: pa.Array) -> Array:
        """Where a column cannot be null, a null is an empty row."""
        if self.spec.is_nullable and chunk.null_count:
            return to_numpy(chunk.is_null())
        return np.zeros(len(chunk), bool)

    def lengths(self, chunk: pa.Array) -> Array:
        if not self.spec.is_ragged:
            return np.ones(len(chunk), np.int64)
        return np.where(self.missing(chunk), 0, lengths(chunk) + len(self.tags))

    def blocks(self, chosen: Array) -> Iterator[Ragged]:
        """The chosen rows as they are stored. A number is a row of one value."""
        for chunk, in_chunk in self.chunks(chosen):
            chunk = chunk if in_chunk.all() else chunk.filter(in_chunk)
            yield replace(self._stored(chunk), missing=self.missing(chunk))

    def _stored(self, chunk: pa.Array) -> Ragged:
        if not self.spec.is_ragged:
            values = chunk.fill_null(SCALAR_TYPES[self.spec.type][1])
            return Ragged(to_numpy(values), np.arange(len(chunk) + 1))
        # Arrow may keep any bytes under a null string.
        rows = to_ragged(chunk.fill_null("") if self.spec.type else chunk)
        if not self.tags:
            return rows
        starts = rows.offsets[:-1][~self.missing(chunk)]
        at, tags = np.repeat(starts, len(self.tags)), np.tile(self.tags, len(starts))
        values = np.insert(rows.values.astype(self.dtype, copy=False), at, tags)
        return Ragged.from_lengths(values, self.lengths(chunk))


@dataclass(frozen=True)
class ShardTable:
    """A shard's columns, and the rows to store."""

    chosen: Array  # bool [rows]
    verdicts: Verdicts
    numbers: Mapping[str, Array]  # by file name, without .npy
    columns: Sequence[ShardColumn]

    @classmethod
    def open(
        cls, files: ShardFiles, layout: TableLayout, destination: int, are_kept: bool
    ) -> "ShardTable":
        """A destination's kept rows, or its dropped ones."""
        judged, read = VERDICTS.read(files.filtered), files.text.read()
        chosen = (judged.destination == destination) & (judged.verdicts.kept == are_kept)
        numbers = {
            "file": to_numpy(read[FILE]) + files.first_file,
            "line": to_numpy(read[LINE]) + files.lines_before,
        }
        if not are_kept:
            numbers["repeat"] = files.text.repeats()
        if layout.with_matches and not are_kept:
            named = NAMED_MATCHES.read(files.filtered)
            for name, values in vars(named.matched).items():
                numbers[f"{MATCH}{name}"] = np.zeros(len(chosen), np.int64)
                numbers[f"{MATCH}{name}"][named.rows] = values
        specs = (spec for spec in layout.row_schema.columns if layout.stores(spec, are_kept))
        columns = [_column(spec, layout, files, destination, read) for spec in specs]
        if not are_kept:
            columns = [x.without_text(judged.verdicts.dropped_as(BLOCKED)) for x in columns]
        return cls(chosen, judged.verdicts, numbers, columns)

    def __getitem__(self, rows: slice) -> "ShardTable":
        return ShardTable(
            self.chosen[rows],
            Verdicts(self.verdicts.codes[rows], self.verdicts.reasons),
            {name: values[rows] for name, values in self.numbers.items()},
            [replace(column, rows=column.rows[rows]) for column in self.columns],
        )


def _column(
    spec: ColumnSpec, layout: TableLayout, files: ShardFiles, destination: int, read: pa.Table
) -> ShardColumn:
    ids = files.ids[destination]

    def nulls(kind: pa.DataType) -> pa.ChunkedArray:
        return pa.chunked_array([pa.nulls(len(read), kind)])

    match spec.kind:
        case "ids":
            side, file = layout.row_schema.side_number(spec.name), ids.get(spec.name)
            rows = IdsFile.read(file).rows if file else nulls(pa.large_list(pa.uint16()))
            return ShardColumn(spec, rows, np.dtype(layout.id_types[side]), layout.tags[side])
        case "spans":
            return ShardColumn(spec, IdsFile.read_loss(ids[spec.name]), np.dtype("<u4"))
        case "text":
            text = files.text if layout.is_raw else files.prepared[destination]
            column = text.columns[layout.row_schema.sides.index(spec.name)]
            table = read if text == files.text else text.read()
            return ShardColumn(spec, recorded_text(table, column), np.dtype(np.uint8))
        case "field":
            name = field_column(spec.name)
            rows = read[name] if name in read.column_names else nulls(FIELD_TYPES[spec.type])
            rows = read_scores(files.scores[spec.name]) if spec.name in files.scores else rows
            dtype = np.dtype(np.uint8) if spec.is_ragged else SCALAR_TYPES[spec.type][0]
            return ShardColumn(spec, rows, dtype)
