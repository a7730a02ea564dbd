"""What readers do alike to blocks of rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import lengths
from corpusmill.readers import limits
from corpusmill.readers.base import Block
from corpusmill.readers.text import is_utf8, strings
from loaders.errors import InputError
from loaders.format.columns import Array

_ROW_COST = 64  # bytes that a row takes beyond its text, so that empty rows fill a block too
FILLED, BLANK = b"x", b""  # see `marks`


def taken(texts: pa.Array, indices: Array) -> pa.Array:
    """Take rows by int64 indices. `Array.take` would import pandas to convert those."""
    return texts.take(
        pa.Array.from_buffers(pa.int64(), len(indices), [None, pa.py_buffer(indices)])
    )


def stripped(block: Block) -> Block:
    """Arrow's white space is exactly that of `str.strip`."""
    return Block(block.lines, tuple(pc.utf8_trim_whitespace(texts) for texts in block.texts))


def with_valid_utf8(block: Block, report: Callable[[int], None]) -> Block:
    """Empty each text that is not UTF-8, and `report` its line."""
    columns = list(block.texts)
    for number, texts in enumerate(columns):
        if not is_utf8(texts):
            is_wrong = np.array([not is_utf8(texts[at : at + 1]) for at in range(len(texts))])
            for line in block.lines[is_wrong].tolist():
                report(line)
            every = zip(texts.cast(pa.large_binary()).to_pylist(), is_wrong, strict=True)
            columns[number] = column_of([b"" if wrong else text for text, wrong in every])
    return Block(block.lines, tuple(columns))


def part(block: Block, start: int, stop: int | None = None) -> Block:
    return Block(block.lines[start:stop], tuple(texts[start:stop] for texts in block.texts))


def joined(first: Block, second: Block) -> Block:
    columns = (pa.concat_arrays(pair) for pair in zip(first.texts, second.texts, strict=True))
    return Block(np.concatenate([first.lines, second.lines]), tuple(columns))


def filled_rows(block: Block) -> int:
    """The number of rows up to the last one that has text."""
    filled = np.flatnonzero(sum(lengths(texts) for texts in block.texts))
    return int(filled[-1]) + 1 if len(filled) else 0


def marks(filled: Array) -> pa.Array:
    """A column that tells a record whose wanted fields are empty from a blank line."""
    return strings(FILLED * len(filled), np.concatenate([[0], np.cumsum(filled)]))


def without_blank_end(blocks: Iterable[Block]) -> Iterator[Block]:
    """Leave out the empty rows that end a file. An empty row must be one line of the file."""
    blank = range(0)  # lines held back until text follows them
    for block in blocks:
        filled = filled_rows(block)
        if filled:
            step = max(1, limits.BLOCK_BYTES // _ROW_COST)
            for start in blank[::step]:
                lines = np.arange(start, min(start + step, blank.stop))
                empty = strings(b"", np.zeros(len(lines) + 1, np.int64))
                yield Block(lines, (empty,) * len(block.texts))
            blank = range(0)
            yield part(block, 0, filled)
        if filled < len(block.lines):
            blank = range(blank.start or block.lines[filled], block.lines[-1] + 1)


def gathered(rows: Iterable[tuple[int, Sequence[bytes | None]]]) -> Iterator[Block]:
    """Blocks of (line, UTF-8 or None for each column), for the parsers that go row by row."""
    lines: list[int] = []
    held: list[Sequence[bytes | None]] = []
    size = 0
    try:
        for line, texts in rows:
            cost = _ROW_COST + sum(map(len, filter(None, texts)))
            if lines and size + cost > limits.BLOCK_BYTES:
                yield _block(lines, held)
                lines, held, size = [], [], 0
            lines.append(line)
            held.append(texts)
            size += cost
    except InputError:
        if lines:  # a caller who stops at `max_rows` may need no more
            yield _block(lines, held)
        raise
    if lines:
        yield _block(lines, held)


def _block(lines: list[int], rows: list[Sequence[bytes | None]]) -> Block:
    return Block(np.array(lines), tuple(map(column_of, zip(*rows, strict=True))))


def column_of(texts: Sequence[Any]) -> pa.Array:
    if None in texts:
        return pa.array(texts, pa.large_string())
    return strings(b"".join(texts), np.cumsum([0, *map(len, texts)]))
