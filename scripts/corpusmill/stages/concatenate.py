"""Raw files to one Arrow file of rows: file number, line, each language's text, and fields."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.config.corpora import Corpus
from corpusmill.config.recipe import InputFiles
from corpusmill.keys import Unkeyed
from corpusmill.readers import FilePart, read, read_padded
from corpusmill.readers.alignment import FileEnd
from corpusmill.shards.task import Task
from corpusmill.shards.text import write_as_read

_SMALL_BYTES = 2**20


class ConcatenateTask(Task):
    corpus: Unkeyed[Corpus]
    settings: str  # those of the corpus's settings that its reader uses
    sources: tuple[InputFiles, ...]
    compressions: tuple[str, ...]
    part: FilePart  # of a large file that is its only source
    langs: tuple[str, ...]
    padded: bool  # line-aligned files for several pairs, each of which checks its own two
    max_rows: int | None


def run(task: ConcatenateTask, output: Path, threads: int) -> None:
    ends: dict[int, dict[str, FileEnd]] = {}
    fields = {name: field.type for name, field in task.corpus.fields.items()}
    write_as_read(output, task.langs, fields, _joined(_blocks(task, ends)), ends)


def _blocks(task: ConcatenateTask, ends: dict[int, dict[str, FileEnd]]) -> Iterator[list[pa.Array]]:
    """`ends` gets, by file number, those of padded files that do not all end on one line."""
    left = task.max_rows
    for number, source in enumerate(task.sources):
        files, own = source.checked(), dict[str, FileEnd]()
        if task.padded:
            reading = read_padded(task.corpus, files, task.langs, own)
        else:
            reading = read(task.corpus, files, task.langs, task.part)
        with closing(reading) as blocks:
            for block in blocks:
                lines = block.lines[:left]
                origin = [pa.array(np.full(len(lines), number)), pa.array(lines)]
                yield [*origin, *(column[:left] for column in (*block.texts, *block.fields))]
                if left is not None and not (left := left - len(lines)):
                    break
        source.checked()
        if len({end.filled for end in own.values()}) > 1:
            ends[number] = own
        if left == 0:
            return


def _joined(blocks: Iterable[list[pa.Array]]) -> Iterator[list[pa.Array]]:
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
