"""Telling a TSV that a CSV writer may have quoted from one whose quotes are surely text.

Such a writer encloses every cell that holds a quote, and doubles that quote. So a cell with any
other quote speaks for plain text, and one with a doubled quote speaks for the writer.
"""

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from corpusmill.formatting import counted
from corpusmill.readers.base import Block
from corpusmill.readers.faults import Faults
from corpusmill.readers.text import file_lines
from loaders.errors import InputError

_ENCLOSED = re.compile(r'"(?:[^"]++|"")*+"')
_LEFT_OPEN = re.compile(r'"(?:[^"]++|"")*+')
_JUDGED_CELLS, _JUDGED_BYTES = 1000, 16 << 20


def refuse_if_quoted(path: Path, encoding: str, block: Block) -> None:
    """Judge by the first cells that hold a quote. `block` has lines with one that starts a cell."""
    with closing(_start_and(block, path, encoding)) as blocks:
        cells = list(islice(_rejoined(_with_quotes(blocks)), _JUDGED_CELLS))
    enclosed = [(line, cell) for line, cell in cells if _ENCLOSED.fullmatch(cell)]
    doubled = sum('"' in cell[1:-1] for _, cell in enclosed)
    strays = len(cells) - len(enclosed)
    if enclosed and (not strays or doubled > strays):
        line, cell = enclosed[0]
        raise InputError(
            f"{path}, line {line}: the cell {cell!r:.60} is in quotes, as a CSV writer leaves it "
            f"({len(enclosed):,} of the first {counted(len(cells), 'cell')} with a quote). Set "
            "`quoted: true` to take such quotes off, or `quoted: false` if they are text."
        )


def _start_and(later: Block, path: Path, encoding: str) -> Generator[Block, None, None]:
    """Every part of a file is judged by the file's start, and so they agree."""
    size = 0
    for block in file_lines(path, encoding, faults=Faults(are_allowed=True)):
        yield block
        if (size := size + block.texts[0].nbytes) > _JUDGED_BYTES:
            yield later
            return


def _with_quotes(blocks: Iterator[Block]) -> Iterator[tuple[int, str]]:
    """Each cell that holds a quote, with its line."""
    for block in blocks:
        for at in np.asarray(pc.indices_nonzero(pc.match_substring(block.texts[0], '"'))):
            cells = block.texts[0][at].as_py().split("\t")
            yield from ((int(block.lines[at]), cell.strip()) for cell in cells if '"' in cell)


def _rejoined(cells: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """A quoted cell that holds a tab or a line break was cut there. This joins its ends."""
    for line, cell in cells:
        while _LEFT_OPEN.fullmatch(cell) and (following := next(cells, None)):
            cell += f"…{following[1]}"
        yield line, cell
