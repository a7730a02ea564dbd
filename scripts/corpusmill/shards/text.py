"""Rows of text: what `concatenate`, the edits and the hook write."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import repeats, string, to_numpy
from corpusmill.keys import Output
from corpusmill.models import Model
from corpusmill.shards.arrow import read_footer, read_table, write_blocks
from corpusmill.shards.file_ends import FileEnd, check_aligned
from loaders.format.columns import Array
from loaders.format.schema import FieldType, Role
from loaders.text.pair_template import Parts

# A job takes this much text at a time, however large its shard is.
RUN_BYTES = 80 * 2**20

# No language's name starts with a dot.
FILE, LINE, NO_COLUMN = ".file", ".line", ".none"
REASON = ".reason"  # after an edit or the hook: why a row has no text left, or null
FIELD_TYPES: dict[str | None, pa.DataType] = {
    "text": pa.large_string(),
    "number": pa.float64(),
    "integer": pa.int64(),
}

TextBlock = tuple[slice, list[pa.Array]]  # its rows within the shard, and its columns


def field_column(name: str) -> str:
    return f".field.{name}"


def cause_column(lang: str) -> str:
    """Why a row is malformed, or null. It is there only where `max_malformed` is set."""
    return f".cause.{lang}"


def as_read_schema(
    langs: Sequence[str], fields: Mapping[str, FieldType], *, with_causes: bool = False
) -> pa.Schema:
    """The file's footer has a `FileEnd` for each padded file, by its number and language."""
    columns = [(FILE, pa.int64()), (LINE, pa.int64()), *((x, pa.large_string()) for x in langs)]
    columns += [(field_column(name), FIELD_TYPES[type]) for name, type in fields.items()]
    columns += [(cause_column(lang), pa.large_string()) for lang in langs if with_causes]
    return pa.schema(columns)


def recorded_text(table: pa.Table, lang: str) -> pa.ChunkedArray:
    """Return a column of rows as read, with the cause in place of a malformed text."""
    has_causes = cause_column(lang) in table.column_names
    return pc.coalesce(table[cause_column(lang)], table[lang]) if has_causes else table[lang]


@dataclass(frozen=True)
class EditExample:
    """Some lines that an edit took from one side of a row, and some that it put there."""

    row: int  # of the shard
    side: int
    removed: list[str]
    added: list[str]


@dataclass(frozen=True)
class EditCounts:
    """The footer of an edited file. Each dict is by the key of an edit."""

    rows: dict[str, int] = field(default_factory=dict)  # that it has changed
    bytes: dict[str, int] = field(default_factory=dict)  # by which those grew or shrank
    examples: dict[str, list[EditExample]] = field(default_factory=dict)  # no artifact has these

    @classmethod
    def read(cls, path: str) -> "EditCounts":
        if not (footer := read_footer(path)):
            return cls()
        examples = {
            key: [EditExample(**x) for x in listed] for key, listed in footer["examples"].items()
        }
        return cls(footer["rows"], footer["bytes"], examples)

    def add(self, key: str, rows: int, size: int) -> None:
        if rows:
            self.rows[key] = self.rows.get(key, 0) + rows
            self.bytes[key] = self.bytes.get(key, 0) + size


def write_prepared(
    path: Path,
    names: Iterable[str],
    blocks: Iterable[Iterable[pa.Array]],
    footer: Callable[[], Any] = lambda: None,
) -> None:
    """A block has these columns and then REASON. A dropped row is null in all the former."""
    schema = pa.schema((name, pa.large_string()) for name in (*names, REASON))
    write_blocks(path, schema, blocks, footer)


class TextShard(Model):
    """Some columns of the `index`th of `count` even slices of a file."""

    file: Output
    index: int = 0
    count: int = 1
    columns: tuple[str, ...]  # the reader's names as read; the schema's after an edit or the hook
    others: tuple[str, ...] = ()  # the file's columns of ids that are no sides
    prefixes: tuple[str, ...] = ()  # by column, if any has one: text to put before each row
    null_is_empty: bool = False  # and so gets the prefix too
    is_prompt: bool = False  # the start of a row, and not a whole one
    parts: Parts = ()  # if there are any, `blocks` has one column, which is these joined

    def column(self, name: str) -> "TextShard":
        prefix = self.prefixes[self.columns.index(name)] if self.prefixes else ""
        return self.model_copy(update={"columns": (name,)}).after(prefix)

    def with_sides(self, sides: Sequence[int]) -> "TextShard":
        prefixes = [self.prefixes[side] for side in sides if self.prefixes]
        columns = tuple(self.columns[side] for side in sides)
        return self.model_copy(update={"columns": columns}).after(*prefixes)

    def with_roles(self, roles: Sequence[Role], *wanted: Role) -> "TextShard":
        """Return the first side that has each of the wanted roles. `roles` is by side."""
        columns = tuple(self.columns[roles.index(role)] for role in wanted)
        return self.model_copy(update={"columns": columns})

    def after(self, *prefixes: str) -> "TextShard":
        return self.model_copy(update={"prefixes": prefixes if any(prefixes) else ()})

    def joined(self, parts: Parts) -> "TextShard":
        """Return one column, made of literal text and of the columns whose numbers are given."""
        return self.model_copy(update={"parts": parts})

    def prompt(self, name: str | None, prefix: str) -> "TextShard":
        """A column of prompts, or of none. A prefix starts a prompt also where a row has none."""
        update = {"columns": (name or NO_COLUMN,), "null_is_empty": bool(prefix)}
        return self.model_copy(update=update).as_prompt().after(prefix)

    def as_prompt(self) -> "TextShard":
        return self.model_copy(update={"is_prompt": True})

    def read(self) -> pa.Table:
        """All columns of the shard's rows."""
        table = read_table(self.file)
        rows = self._rows_of(table)
        return table.slice(rows.start, len(rows))

    def repeats(self) -> Array:
        """Return int64 [rows]: how many earlier rows start on the same line of the same file."""
        table = read_table(self.file)
        rows, places = self._rows_of(table), table.select([FILE, LINE])
        first = places.slice(rows.start, 1)
        start = bisect_left(range(rows.start), True, key=lambda n: places.slice(n, 1) == first)
        return repeats(*map(to_numpy, places[start : rows.stop].columns))[rows.start - start :]

    def _rows_of(self, table: pa.Table) -> range:
        """Return the shard's rows of its whole file, whose slices are about equal in bytes."""
        blocks = [block for block in table.to_batches() if len(block)]
        rows = np.cumsum([0, *map(len, blocks)])
        size = np.cumsum([0, *(block.get_total_buffer_size() for block in blocks)])
        cuts = np.array([self.index, self.index + 1]) / self.count * size[-1]
        start, stop = np.interp(cuts, size, rows).round().astype(int).tolist()
        return range(start, stop)

    def batches(self) -> Iterator[tuple[slice, pa.RecordBatch]]:
        """Each block's rows within the shard, and all its columns."""
        start = 0
        for block in filter(len, self.read().to_batches()):
            yield slice(start, start + len(block)), block
            start += len(block)

    def blocks(self) -> Iterator[TextBlock]:
        for rows, block in self.batches():
            columns = [
                pa.nulls(len(block), pa.large_string()) if name == NO_COLUMN else block[name]
                for name in self.columns
            ]
            if self.parts:
                parts = (string(x) if isinstance(x, str) else columns[x] for x in self.parts)
                columns = [pc.binary_join_element_wise(*parts, string(""))]
            for number, prefix in enumerate(self.prefixes):
                texts = columns[number].fill_null("") if self.null_is_empty else columns[number]
                columns[number] = pc.binary_join_element_wise(string(prefix), texts, string(""))
            yield rows, columns

    def runs(self) -> Iterator[list[TextBlock]]:
        """Consecutive blocks, RUN_BYTES at a time."""
        run, size = [], 0
        for rows, columns in self.blocks():
            run.append((rows, columns))
            size += sum(column.nbytes for column in columns)
            if size >= RUN_BYTES:
                yield run
                run, size = [], 0
        if run:
            yield run

    def reasons(self) -> pa.Array:
        """Return, by row, the edit or the hook that has left it no text, or null."""
        table = self.read()
        if REASON not in table.column_names:
            return pa.nulls(len(table), pa.large_string())
        return table[REASON].combine_chunks()

    def malformed(self) -> Array:
        """bool [rows]."""
        table = self.read()
        found = np.zeros(len(table), bool)
        for name in set(map(cause_column, self.columns)).intersection(table.column_names):
            found |= to_numpy(table[name].is_valid())
        return found

    def readable(self) -> Array:
        """bool [rows]: those that the user's code gets to see."""
        return np.asarray(~(self.padding() | self.malformed()))

    def padding(self) -> Array:
        """bool [rows]: the blank lines that end the files of all of the shard's own languages.

        They are there only as another language's file goes on. This is also where the two files
        of such a pair are found to be of equal length.
        """
        table = self.read()
        found = np.zeros(len(table), bool)
        for number, by_lang in read_footer(self.file).items():
            ends = [FileEnd(**by_lang[lang]) for lang in sorted(self.columns)]
            check_aligned(ends)
            end = max(file_end.filled for file_end in ends)
            found |= (table[FILE].to_numpy() == int(number)) & (table[LINE].to_numpy() > end)
        return found
