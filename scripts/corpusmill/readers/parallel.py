"""`format: parallel`: a file for each language, aligned by line."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from corpusmill.config.corpora import Parallel
from corpusmill.readers.alignment import FileEnd, check_aligned
from corpusmill.readers.base import Block
from corpusmill.readers.blocks import filled_rows, part, stripped, without_blank_end
from corpusmill.readers.text import file_lines, strings


class _Side:
    """One file's lines, handed out in any portions and counted."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path = path
        self.lines = 0
        self.filled = 0  # the last line that has text
        self._blocks = map(stripped, file_lines(path, encoding))
        self._advance()

    def _advance(self) -> None:
        self.block = next(self._blocks, None)
        if self.block is not None:
            if filled := filled_rows(self.block):
                self.filled = self.lines + filled
            self.lines += len(self.block.lines)

    def ready(self) -> int:
        return 0 if self.block is None else len(self.block.lines)

    def take(self, rows: int) -> Block:
        assert self.block is not None
        taken, self.block = part(self.block, 0, rows), part(self.block, rows)
        if not self.ready():
            self._advance()
        return taken

    def end(self) -> FileEnd:
        """It reads all that is left."""
        while self.ready():
            self.take(self.ready())
        return FileEnd(str(self.path), self.lines, self.filled)


def read(corpus: Parallel, files: Mapping[str, Path], langs: Sequence[str]) -> Iterator[Block]:
    return without_blank_end(_aligned([_Side(files[lang], corpus.encoding) for lang in langs]))


def read_padded(
    files: Mapping[str, Path], encoding: str, langs: Sequence[str], ends: dict[str, FileEnd]
) -> Generator[Block, None, None]:
    """A side that has ended goes on with blank lines. `ends` gets each, for `check_aligned`."""
    sides = [_Side(files[lang], encoding) for lang in langs]
    yield from without_blank_end(_padded(sides))
    ends.update(zip(langs, map(_Side.end, sides), strict=True))


def _padded(sides: list[_Side]) -> Iterator[Block]:
    line = 1
    while ready := [side.ready() for side in sides if side.ready()]:
        rows = min(ready)
        blank = strings(b"", np.zeros(rows + 1, np.int64))
        texts = (side.take(rows).texts[0] if side.ready() else blank for side in sides)
        yield Block(np.arange(line, line + rows), tuple(texts))
        line += rows


def _aligned(sides: list[_Side]) -> Iterator[Block]:
    while rows := min(side.ready() for side in sides):
        taken = [side.take(rows) for side in sides]
        # Checked before the last rows leave, for a caller who stops at `max_rows`.
        if not all(side.ready() for side in sides):
            check_aligned([side.end() for side in sides])
        yield Block(taken[0].lines, tuple(block.texts[0] for block in taken))
    check_aligned([side.end() for side in sides])
