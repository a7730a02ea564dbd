"""Raw files to one Arrow file of rows: file number, line, and a column for each language."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.readers import read
from corpusmill.readers.alignment import FileEnd
from corpusmill.readers.parallel import read_padded
from corpusmill.stages.shards import write_blocks
from corpusmill.stages.tasks import Concatenate

_SMALL_BYTES = 2**20


def run(task: Concatenate, output: Path, threads: int) -> None:
    # No language's name starts with a dot.
    origin = [(".file", pa.int64()), (".line", pa.int64())]
    schema = pa.schema([*origin, *((lang, pa.large_string()) for lang in task.langs)])
    ends: dict[int, dict[str, FileEnd]] = {}
    write_blocks(output, schema, _joined(_blocks(task, ends)), ends=ends)


def _blocks(task: Concatenate, ends: dict[int, dict[str, FileEnd]]) -> Iterator[list[pa.Array]]:
    """`ends` gets, by file number, those of padded files that do not all end on one line."""
    left = task.max_rows
    for number, source in enumerate(task.sources):
        files, own = source.checked(), dict[str, FileEnd]()
        if task.padded:
            reading = read_padded(files, task.corpus.encoding, task.langs, own)
        else:
            reading = read(task.corpus, files, task.langs, task.part)
        with closing(reading) as blocks:
            for block in blocks:
                lines = block.lines[:left]
                origin = [pa.array(np.full(len(lines), number)), pa.array(lines)]
                yield [*origin, *(text[:left] for text in block.texts)]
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
