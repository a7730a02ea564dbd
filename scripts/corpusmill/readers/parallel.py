"""`format: parallel`: a file for each language, aligned by line."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from corpusmill.config.corpora import Parallel
from corpusmill.readers.base import Block
from corpusmill.readers.blocks import filled_rows, part, stripped, without_blank_end
from corpusmill.readers.text import file_lines, strings
from loaders.errors import InputError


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

    def count(self) -> str:
        blank = self.lines - self.filled
        end = f" (and {blank} blank at the end)" if blank else ""
        return f"{self.path} has {self.filled} line{'s' * (self.filled != 1)}{end}"


def read(corpus: Parallel, files: Mapping[str, Path], langs: Sequence[str]) -> Iterator[Block]:
    """Of more than two languages, only the corpus's `pairs`, if it has any, must be aligned."""
    sides = {lang: _Side(files[lang], corpus.encoding) for lang in langs}
    if len(sides) <= 2:
        return without_blank_end(_aligned([sides[lang] for lang in langs]))
    return without_blank_end(_padded(sides, corpus.pairs or list(combinations(sides, 2))))


def _padded(sides: dict[str, _Side], pairs: Sequence[tuple[str, str]]) -> Iterator[Block]:
    """A side that has ended goes on with blank lines."""
    line = 1
    while ready := [side.ready() for side in sides.values() if side.ready()]:
        rows = min(ready)
        blank = strings(b"", np.zeros(rows + 1, np.int64))
        texts = (side.take(rows).texts[0] if side.ready() else blank for side in sides.values())
        yield Block(np.arange(line, line + rows), tuple(texts))
        line += rows
    for pair in pairs:
        _check_ends([sides[lang] for lang in pair])


def _aligned(sides: list[_Side]) -> Iterator[Block]:
    while rows := min(side.ready() for side in sides):
        taken = [side.take(rows) for side in sides]
        # Checked before the last rows leave, for a caller who stops at `max_rows`.
        if not all(side.ready() for side in sides):
            _check_ends(sides)
        yield Block(taken[0].lines, tuple(block.texts[0] for block in taken))
    _check_ends(sides)


def _check_ends(sides: list[_Side]) -> None:
    """Blank last lines are padding if the text ends level, and empty rows if the files do."""
    for side in sides:
        while side.ready():
            side.take(side.ready())
    if len({side.filled for side in sides}) > 1 and len({side.lines for side in sides}) > 1:
        raise InputError(
            f"The sides of a parallel text differ in length: "
            f"{', but '.join(side.count() for side in sides)}. Line i of one must translate "
            "line i of the other: look for a missing line, or a blank or broken one."
        )
