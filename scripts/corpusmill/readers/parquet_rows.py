"""The rows of a Parquet file. A row's line is its number among the file's rows."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from corpusmill.arrays import lengths
from corpusmill.readers import limits
from corpusmill.readers.arrow_places import (
    Place,
    find_place,
    item_type,
    items_at,
    joined_text,
    spelt,
    values_at,
)
from corpusmill.readers.base import Block, FilePart
from corpusmill.readers.blocks import part as block_part
from corpusmill.readers.blocks import with_valid_utf8
from corpusmill.readers.conversations import conversations_of, from_arrow
from corpusmill.readers.faults import Cause, RowError
from corpusmill.readers.format import ReadRequest
from corpusmill.readers.records import RecordFormat
from corpusmill.readers.streams import opened
from loaders.errors import InputError

_MAGIC = b"PAR1"
_MAX_BATCH_ROWS = 2048
# A row group is decoded from its start, so each part that shares one repeats some of that work.
_MAX_PARTS_OF_GROUP = 8
_Report = Callable[[int, str, Cause], None]  # a row from 1, and its fault
_SPLIT_IT = "Split the text over several rows."
_NOT_UTF8 = (
    "this is not UTF-8, the only `encoding` of text in Parquet. Write the column again as strings."
)
_TEXT_TYPES = ("string", "string_view", "binary", "binary_view", "null")


@dataclass(frozen=True)
class Columns:
    """Where a table has what a corpus wants."""

    records: Place | None  # if there is one, the other places start at its items
    texts: list[tuple[str, Place]]  # each with its name in the config
    fields: list[Place]

    def starting_at_table(self) -> list[Place]:
        return [self.records] if self.records else [*(x for _, x in self.texts), *self.fields]


class ParquetRows(RecordFormat):
    numbered_by = "row"

    def read(self, request: ReadRequest) -> Iterator[Block]:
        return _blocks(self, request)

    @property
    def is_divisible(self) -> bool:
        """With `records`, a part could not tell the number of its first row."""
        return not self.records

    def lines_before(self, path: Path, part: FilePart) -> int:
        with _table(path) as table:
            return _part_rows(table.metadata, part).start


def _blocks(corpus: RecordFormat, request: ReadRequest) -> Iterator[Block]:
    path, langs, faults, part = request.path, request.langs, request.faults, request.part
    with _table(path) as table:
        columns = find_columns(corpus, langs, table.schema_arrow, path)
        rows = _part_rows(table.metadata, part)

        def report(row: int, fault: str, cause: Cause) -> None:
            message = f"{path}, {corpus.unit} {row}: {fault}"
            faults.report(path, row - rows.start, RowError(message, cause))

        items_before = 0
        for row, batch in _batches(table, columns.starting_at_table(), path, rows):
            records, stop = batch.to_struct_array(), rows.stop
            if columns.records:  # then the part is the whole file
                records = items_at(records, columns.records, corpus.needs_object)
                row, items_before = items_before, items_before + len(records)
                stop = items_before
            values = [(name, values_at(records, place.steps)) for name, place in columns.texts]
            if corpus.is_chat:
                texts = _conversations(corpus, langs, dict(values), row, report)
            else:
                texts = [joined_text(column, if_null=b"") for _, column in values]
            texts += (spelt(values_at(records, place.steps)) for place in columns.fields)
            whole = Block(np.arange(len(records)) + row + 1, tuple(texts))
            for block in _checked(whole, path, report) if len(records) else ():
                first = int(block.lines[0]) - 1
                ours = block_part(block, max(0, rows.start - first), max(0, stop - first))
                if len(ours.lines):
                    yield Block(ours.lines - rows.start, ours.texts)


def _part_rows(metadata: pq.FileMetaData, part: FilePart) -> range:
    """A part's rows, from 0. It has whole row groups, unless a group is larger than two parts."""
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    groups = [group for group in groups if group.num_rows]
    total = sum(max(1, group.total_byte_size) for group in groups)
    cuts = []  # (the part that gets the rows from here on, the row)
    row = before = 0
    for group in groups:
        size = max(1, group.total_byte_size)
        pieces = max(1, min(size * part.count // total, _MAX_PARTS_OF_GROUP, group.num_rows))
        for piece in range(pieces):
            owner = (before * pieces + size * piece) * part.count // (total * pieces)
            cuts.append((owner, row + group.num_rows * piece // pieces))
        row, before = row + group.num_rows, before + size
    if row != metadata.num_rows:
        raise pa.ArrowInvalid(f"{row} of its {metadata.num_rows} rows are there")
    start = next((at for owner, at in cuts if owner >= part.index), row)
    return range(start, next((at for owner, at in cuts if owner > part.index), row))


@contextmanager
def _table(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with _seekable(path) as file:
            yield pq.ParquetFile(
                file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is damaged, cut short or not Parquet ({str(error).strip()}). "
            "Fetch it again, or correct the corpus's `format`."
        ) from None


@contextmanager
def _seekable(path: Path) -> Iterator[IO[bytes]]:
    if path.exists():  # and so is not in an archive
        with path.open("rb") as file:
            # Parquet that is compressed inside is often named .parquet.gz too.
            if file.read(len(_MAGIC)) == _MAGIC:
                yield file
                return
    with tempfile.TemporaryFile() as copy:
        with opened(path, "parquet") as stream:
            if (start := stream.read(len(_MAGIC))) != _MAGIC:
                raise pa.ArrowInvalid(f"it starts with {start!r}")
            copy.write(start)
            shutil.copyfileobj(stream, copy)
        yield copy


def find_columns(
    corpus: RecordFormat, langs: Sequence[str], schema: pa.Schema, where: object
) -> Columns:
    kind, records = pa.struct(list(schema)), None
    if corpus.records:
        records = find_place(kind, corpus.records, where, "records")
        kind = item_type(records, corpus.needs_object, where)
    names = corpus.text_places(langs)
    if corpus.is_chat:
        present = [field.name for field in kind] if pa.types.is_struct(kind) else []
        names += [key for key in corpus.keys_beside_messages if key in present]
        texts = [(name, find_place(kind, name, where, corpus.key_of(name))) for name in names]
    else:
        texts = [(name, _text_place(kind, name, where, corpus.key_of(name))) for name in names]
    fields = [_field_place(kind, str(field.place), where) for field in corpus.fields.values()]
    return Columns(records, texts, fields)


def _field_place(row_type: pa.DataType, name: str, where: object) -> Place:
    place = find_place(row_type, name, where, "fields")
    if place.is_many or pa.types.is_nested(place.type):
        held = "a list" if place.is_many else place.type
        raise InputError(f"{where}: {name!r} holds {held}. In `fields`, name a single value.")
    return place


def _text_place(row_type: pa.DataType, name: str, where: object, key: str) -> Place:
    place = find_place(row_type, name, where, key)
    kind, depth = place.type, len(place.steps)
    while hasattr(kind, "value_type"):  # lists and dictionaries
        kind, depth = kind.value_type, depth + 1
    if depth > limits.MAX_DEPTH:
        raise limits.too_deep(f"{where}, column {name!r}")
    if not (pa.types.is_integer(kind) or str(kind).removeprefix("large_") in _TEXT_TYPES):
        raise InputError(
            f"{where}: the column {name!r} holds {kind}, not text. In `columns`, name a column of "
            "strings or of lists of them; a dot leads into a struct or a map, as in translation.en."
        )
    return place


def _batches(
    table: pq.ParquetFile, places: list[Place], path: Path, wanted: range
) -> Iterator[tuple[int, pa.RecordBatch]]:
    """The batches that hold any wanted row, each with its first row, from 0."""
    columns = list(dict.fromkeys(place.column for place in places))
    if "" in columns:
        columns = table.schema_arrow.names
    end = 0
    for index in range(table.num_row_groups):
        group = table.metadata.row_group(index)
        row, end = end, end + group.num_rows
        if max(row, wanted.start) >= min(end, wanted.stop):
            continue
        chunks = (group.column(at) for at in range(group.num_columns))
        stored = [
            chunk.total_uncompressed_size
            for chunk in chunks
            if any(f"{chunk.path_in_schema}.".startswith(f"{name}.") for name in columns)
        ]
        if max(stored, default=0) > limits.MAX_ROW_BYTES * group.num_rows:
            raise limits.too_large(f"{path}, from row {row + 1}", _SPLIT_IT)
        # The stored size says little of a column that repeats itself, so the first row counts too.
        first = next(table.iter_batches(1, [index], columns, use_threads=False), None)
        row_bytes = max(sum(stored) // group.num_rows, first.nbytes if first else 0, 1)
        rows = min(_MAX_BATCH_ROWS, 1 + limits.BLOCK_BYTES // row_bytes)
        for batch in table.iter_batches(rows, [index], columns, use_threads=False):
            if row + len(batch) > wanted.start:
                yield row, batch
            row += len(batch)
            if wanted.stop <= row < end:
                return
        if row != end:
            raise pa.ArrowInvalid(f"row group {index} ends at row {row}, not {end}")


def _conversations(
    corpus: RecordFormat,
    langs: Sequence[str],
    columns: Mapping[str, pa.Array],
    first: int,
    report: _Report,
) -> list[pa.Array]:
    rows, beside_keys = [], [key for key in corpus.keys_beside_messages if key in columns]
    places = corpus.chat_places
    assert places
    for row in pa.table(columns).to_pylist(maps_as_pydicts="lossy"):
        try:
            record = {place: from_arrow(x, columns[place].type) for place, x in row.items()}
            beside = {key: record[key] for key in beside_keys}
            rows.append([x.encode() for x in conversations_of(places, langs, record.get, beside)])
        except ValueError as error:
            report(first + len(rows) + 1, str(error), Cause.RECORD)
            rows.append([b""] * len(langs))
    return [pa.array([row[n] for row in rows], pa.large_string()) for n in range(len(langs))]


def _checked(block: Block, path: Path, report: _Report) -> Iterator[Block]:
    """The block in parts of the usual size, once its rows are known to be valid."""
    size = np.sum([lengths(texts) for texts in block.texts], axis=0)  # [rows]
    if len(too_large := block.lines[size > limits.MAX_ROW_BYTES]):
        raise limits.too_large(f"{path}, row {too_large[0]}", _SPLIT_IT)
    block = with_valid_utf8(block, lambda row: report(row, _NOT_UTF8, Cause.ENCODING))
    cuts = np.flatnonzero(np.diff(np.cumsum(size) // limits.BLOCK_BYTES)) + 1
    for start, stop in pairwise([0, *cuts, len(size)]):
        yield block_part(block, start, stop)
