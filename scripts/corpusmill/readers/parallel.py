"""`format: parallel`: a file for each language, aligned by line."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from corpusmill.config.corpora import Parallel
from corpusmill.readers.alignment import FileEnd, check_aligned
from corpusmill.readers.base import Block
from corpusmill.readers.blocks import without_blank_end
from corpusmill.readers.faults import Faults
from corpusmill.readers.line_reader import LineReader
from corpusmill.readers.text import strings


def read(
    corpus: Parallel, files: Mapping[str, Path], langs: Sequence[str], faults: Faults
) -> Iterator[Block]:
    sides = [LineReader(files[lang], corpus.encoding, faults) for lang in langs]
    return without_blank_end(_aligned(sides))


def read_padded(
    files: Mapping[str, Path],
    encoding: str,
    langs: Sequence[str],
    faults: Faults,
    ends: dict[str, FileEnd],
) -> Generator[Block, None, None]:
    """A side that has ended goes on with blank lines. `ends` gets each, for `check_aligned`."""
    sides = [LineReader(files[lang], encoding, faults) for lang in langs]
    yield from without_blank_end(_padded(sides))
    ends.update(zip(langs, map(LineReader.end, sides), strict=True))


def _padded(sides: list[LineReader]) -> Iterator[Block]:
    line = 1
    while ready := [side.ready() for side in sides if side.ready()]:
        rows = min(ready)
        blank = strings(b"", np.zeros(rows + 1, np.int64))
        texts = (side.take(rows).texts[0] if side.ready() else blank for side in sides)
        yield Block(np.arange(line, line + rows), tuple(texts))
        line += rows


def _aligned(sides: list[LineReader]) -> Iterator[Block]:
    while rows := min(side.ready() for side in sides):
        taken = [side.take(rows) for side in sides]
        # Checked before the last rows leave, for a caller who stops at `max_rows`.
        if not all(side.ready() for side in sides):
            check_aligned([side.end() for side in sides])
        yield Block(taken[0].lines, tuple(block.texts[0] for block in taken))
    check_aligned([side.end() for side in sides])
