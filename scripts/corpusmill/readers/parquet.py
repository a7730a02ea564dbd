"""`format: parquet`. A row's line is its number in the file."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from corpusmill.config.corpora import HuggingFace, Parquet
from corpusmill.readers import limits
from corpusmill.readers.base import Block
from corpusmill.readers.blocks import part, sizes
from corpusmill.readers.streams import compression, opened
from corpusmill.readers.text import is_utf8, strings
from loaders.errors import InputError

_MAX_BATCH_ROWS = 2048
_SPLIT_IT = "Split the text over several rows."
_TEXT_TYPES = ("string", "string_view", "binary", "binary_view", "null")


def read(
    corpus: Parquet | HuggingFace, files: Mapping[str, Path], langs: Sequence[str]
) -> Iterator[Block]:
    path = files["data"]
    try:
        with _seekable(path) as file:
            table = pq.ParquetFile(
                file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
            fields = [find_field(table.schema_arrow, corpus.columns[x], path) for x in langs]
            line = 1
            for batch in _batches(table, fields, path):
                texts = tuple(_text(_column(batch, field)) for field in fields)
                yield from _checked(Block(np.arange(line, line + len(batch)), texts), path)
                line += len(batch)
            if line - 1 != table.metadata.num_rows:
                raise pa.ArrowInvalid(f"{line - 1} of its {table.metadata.num_rows} rows are there")
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is damaged, cut short or not Parquet ({str(error).strip()}). "
            "Fetch it again, or correct the corpus's `format`."
        ) from None


@contextmanager
def _seekable(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        # Parquet that is compressed inside is often named .parquet.gz too.
        if not compression(path) or file.read(4) == b"PAR1":
            yield file
            return
    with tempfile.TemporaryFile() as copy:
        with opened(path) as stream:
            shutil.copyfileobj(stream, copy)
        yield copy


def find_field(schema: pa.Schema, field: str, where: object) -> list[str]:
    """The names that lead from a table to the text that `field` means."""
    names, kind, rest = [], pa.struct(list(schema)), field
    while rest:
        known = [child.name for child in kind] if pa.types.is_struct(kind) else []
        name, _, rest = (rest, "", "") if rest in known else rest.partition(".")
        if known.count(name) != 1:
            raise InputError(
                f"{where} has no single column {field!r}; there are "
                f"{', '.join(map(repr, known[:12])) or 'no fields below it'}. Correct `columns`."
            )
        names.append(name)
        kind = kind.field(name).type
    depth = len(names)
    while hasattr(kind, "value_type"):  # lists and dictionaries
        kind, depth = kind.value_type, depth + 1
    if depth > limits.MAX_DEPTH:
        raise limits.too_deep(f"{where}, column {field!r}")
    if not (pa.types.is_integer(kind) or str(kind).removeprefix("large_") in _TEXT_TYPES):
        raise InputError(
            f"{where}: the column {field!r} holds {kind}, not text. In `columns`, name a column "
            "of strings or of lists of them; a dot leads into a struct, as in translation.en."
        )
    return names


def _batches(
    table: pq.ParquetFile, fields: list[list[str]], path: Path
) -> Iterator[pa.RecordBatch]:
    columns = list(dict.fromkeys(".".join(field) for field in fields))
    line = 1
    for index in range(table.num_row_groups):
        group = table.metadata.row_group(index)
        chunks = (group.column(at) for at in range(group.num_columns))
        stored = [
            chunk.total_uncompressed_size
            for chunk in chunks
            if any(f"{chunk.path_in_schema}.".startswith(f"{name}.") for name in columns)
        ]
        if not group.num_rows:
            continue
        if max(stored, default=0) > limits.MAX_ROW_BYTES * group.num_rows:
            raise limits.too_large(f"{path}, from row {line}", _SPLIT_IT)
        # The stored size says little of a column that repeats itself, so the first row counts too.
        first = next(table.iter_batches(1, [index], columns, use_threads=False), None)
        row_bytes = max(sum(stored) // group.num_rows, first.nbytes if first else 0, 1)
        rows = min(_MAX_BATCH_ROWS, 1 + limits.BLOCK_BYTES // row_bytes)
        yield from table.iter_batches(rows, [index], columns, use_threads=False)
        line += group.num_rows


def _column(batch: pa.RecordBatch, field: list[str]) -> pa.Array:
    column = batch.column(field[0])
    return pc.struct_field(column, field[1:]) if field[1:] else column


def _text(column: pa.Array) -> pa.Array:
    """large_string without nulls, with lists joined by newlines. Bytes are not checked yet."""
    empty, newline = strings(b"\n", np.array([0, 0, 1]))
    if pa.types.is_dictionary(column.type):
        return _text(column.dictionary_decode())
    if hasattr(column.type, "value_type"):
        lists = column.cast(pa.large_list(column.type.value_type))
        texts = pa.LargeListArray.from_arrays(lists.offsets, _text(lists.values))
        return pc.if_else(lists.is_valid(), pc.binary_join(texts, newline), empty)
    options = pc.CastOptions(pa.large_string(), allow_invalid_utf8=True)
    return pc.coalesce(pc.cast(column, options=options), empty)


def _checked(block: Block, path: Path) -> Iterator[Block]:
    """The block in parts of the usual size, once its rows are known to be valid."""
    size = np.sum([sizes(texts) for texts in block.texts], axis=0)  # [rows]
    for at in np.flatnonzero(size > limits.MAX_ROW_BYTES)[:1]:
        raise limits.too_large(f"{path}, row {block.lines[at]}", _SPLIT_IT)
    for texts in block.texts:
        if not is_utf8(texts):
            at = next(at for at in range(len(texts)) if not is_utf8(texts[at : at + 1]))
            raise InputError(
                f"{path}, row {block.lines[at]}: this is not UTF-8, the only `encoding` of text "
                "in Parquet. Write the column again as strings."
            )
    cuts = np.flatnonzero(np.diff(np.cumsum(size) // limits.BLOCK_BYTES)) + 1
    for start, stop in pairwise([0, *cuts, len(size)]):
        yield part(block, start, stop)
