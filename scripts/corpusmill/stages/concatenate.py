"""Raw files to one Arrow file of rows: file number, line, each language's text, and fields."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.config.corpora import Corpus
from corpusmill.config.recipe import InputFiles
from corpusmill.files import scratch_folder
from corpusmill.keys import Unkeyed
from corpusmill.readers import FilePart, lines_before, read
from corpusmill.readers.archives import is_zip, kept_open
from corpusmill.readers.faults import RowError, too_many
from corpusmill.shards.arrow import read_table, write_blocks
from corpusmill.shards.file_ends import FileEnd
from corpusmill.shards.task import Cost, Task
from corpusmill.shards.text import FILE, as_read_schema
from loaders.errors import InputError

_SMALL_BYTES = 2**20

_Blocks = Iterator[list[pa.Array]]
_Ends = dict[int, dict[str, FileEnd]]  # by file number: of padded files that do not end alike


class ConcatenateTask(Task):
    corpus: Unkeyed[Corpus]
    settings: str  # those of the corpus's settings that its reader uses
    sources: tuple[InputFiles, ...]
    compressions: tuple[str, ...]
    part: FilePart  # of a large file that is its only source
    langs: tuple[str, ...]
    padded: bool  # line-aligned files for several pairs, each of which checks its own two
    max_rows: int | None
    max_malformed: int | float = 0
    is_train: Unkeyed[bool] = True

    rule = "concatenate"
    cost = Cost(100, 4)

    def run(self, output: Path, threads: int) -> None:
        ends: _Ends = {}
        fields = {name: field.type for name, field in self.corpus.fields.items()}
        schema = as_read_schema(self.langs, fields, with_causes=bool(self.max_malformed))
        try:
            with kept_open(), scratch_folder(output) as scratch:
                blocks = _in_order(self, ends, schema, scratch / "rows")
                write_blocks(output, schema, _joined(_first(blocks, self.max_rows)), lambda: ends)
        except RowError as error:
            raise InputError(f"{error}{_about_skipping(self)}") from None


def _about_skipping(task: ConcatenateTask) -> str:
    if not task.is_train:
        return " An evaluation split never skips a row." if task.corpus.max_malformed else ""
    if task.max_malformed or not task.corpus.can_skip_rows:
        return ""
    return " If only a few rows are so, the corpus's `max_malformed` drops them."


def _in_order(task: ConcatenateTask, ends: _Ends, schema: pa.Schema, scratch: Path) -> _Blocks:
    """A tar's members are read as they come, and then their rows are put in the order of names."""

    def position(number: int) -> int:
        file = next(iter(task.sources[number].files.values()))
        return file.member.position if file.member and not is_zip(file.path) else 0

    numbers = range(len(task.sources))
    if (order := sorted(numbers, key=position)) == list(numbers):
        yield from _blocks(task, numbers, ends)
        return
    write_blocks(scratch, schema, _joined(_blocks(task, order, ends)))
    pieces = []
    for block in filter(len, read_table(scratch).to_batches()):
        files = block[FILE].to_numpy()
        starts = np.flatnonzero(np.diff(files, prepend=-1)).tolist()
        stops = [*starts[1:], len(block)]
        pieces += [(files[a], block, a, b) for a, b in zip(starts, stops, strict=True)]
    for _, block, start, stop in sorted(pieces, key=lambda piece: piece[0]):
        yield block[start:stop].columns


def _blocks(task: ConcatenateTask, numbers: Sequence[int], ends: _Ends) -> _Blocks:
    """Yield the rows of these sources, at most `max_rows` of each."""
    malformed = 0
    for number in numbers:
        files, left = task.sources[number].checked(), task.max_rows
        file_ends = dict[str, FileEnd]() if task.padded else None
        allowed = bool(task.max_malformed)
        reading = read(
            task.corpus, files, task.langs, task.part, allow_faults=allowed, ends=file_ends
        )
        with closing(reading) as blocks:
            for block in blocks:
                lines = block.lines[:left]
                columns = [x[:left] for x in (*block.texts, *block.fields, *block.causes)]
                # `count_malformed` decides. This only stops a reading that is sure to be refused.
                if task.max_malformed >= 1 and not (task.max_rows or len(task.langs) > 2):
                    causes = block.causes[0]
                    malformed += len(causes) - causes.null_count
                    if malformed > task.max_malformed:
                        row = causes.is_valid().index(True).as_py()
                        line = lines[row] + lines_before(task.corpus, files, task.part)
                        path = files.get("data") or files[task.langs[0]]
                        where = f"{path}, {task.corpus.unit} {line}"
                        raise too_many(where, causes[row].as_py(), task.max_malformed)
                yield [pa.array(np.full(len(lines), number)), pa.array(lines), *columns]
                if left is not None and not (left := left - len(lines)):
                    break
        task.sources[number].checked()
        if file_ends and len({end.filled for end in file_ends.values()}) > 1:
            ends[number] = file_ends


def _first(blocks: _Blocks, rows: int | None) -> _Blocks:
    for block in blocks:
        yield [column[:rows] for column in block]
        if rows is not None and (rows := rows - len(block[0])) <= 0:
            return


def _joined(blocks: Iterable[list[pa.Array]]) -> _Blocks:
    """Small blocks made one, so that later stages do not pay for each small file."""
    pending: list[list[pa.Array]] = []
    size = 0
    for block in blocks:
        pending.append(block)
        size += sum(column.nbytes for column in block)
        if size >= _SMALL_BYTES:
            yield _concatenated(pending)
            pending, size = [], 0
    if pending:
        yield _concatenated(pending)


def _concatenated(blocks: list[list[pa.Array]]) -> list[pa.Array]:
    return blocks[0] if len(blocks) == 1 else list(map(pa.concat_arrays, zip(*blocks, strict=True)))
