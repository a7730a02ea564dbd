"""The fast path of CSV: Arrow parses a block of lines at once.

Arrow knows no line numbers, and lets stray quotes pass. So it is given only records in which each
quote opens a cell, closes one or is doubled. Then a record ends where the quotes so far are even.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from corpusmill.arrays import lengths, to_ragged
from corpusmill.readers import limits
from corpusmill.readers.base import Block
from corpusmill.readers.blocks import marks
from corpusmill.readers.tables import MAX_CELLS, TableShape
from loaders.format.columns import Array

_LF, _CR, _QUOTE = b'\n\r"'
_MAX_BYTES = 10_000_000  # a longer block has a row that the row parser reads with less memory


def read_block(
    block: Block, delimiter: str, layout: TableShape, above: int
) -> tuple[Block, int] | None:
    """Return the whole records of some lines, after their `marks`, and how many lines they take.

    The first line must start a record. Records that start at line `above` or before are left out.
    Return None unless the row parser is sure to give the same, and so for any record it refuses.
    """
    lines = to_ragged(block.texts[0])
    data, offsets = lines.values, lines.offsets
    if len(data) > min(_MAX_BYTES, limits.MAX_ROW_BYTES) or layout.cells >= MAX_CELLS:
        return None
    quotes = np.flatnonzero(data == _QUOTE)
    if not _is_strict(data, quotes, delimiter):
        return None
    is_in_cell = quotes.searchsorted(offsets) % 2 == 1  # [lines + 1]
    starts = np.flatnonzero(~is_in_cell)  # [records + 1]: their lines
    starts = starts[block.lines[starts[:-1]].searchsorted(above, "right") :]
    try:
        records = data[offsets[starts[0]] : offsets[starts[-1]]]
        columns = _cells(records, delimiter, layout.cells, layout.positions)
        is_filled = np.any([lengths(column) for column in columns], axis=0)
        if not is_filled.all():
            every = _cells(records, delimiter, layout.cells, tuple(range(layout.cells)))
            is_filled = np.any([lengths(column) for column in every], axis=0)
    except pa.ArrowInvalid:  # as for a record with another number of cells
        return None
    if len(is_filled) != len(starts) - 1 or (~is_filled & (np.diff(starts) > 1)).any():
        return None
    if (data.take(offsets[is_in_cell] - 2, mode="clip") == _CR).any():
        columns = [pc.replace_substring(column, "\r\n", "\n") for column in columns]
    return Block(block.lines[starts[:-1]], (marks(is_filled), *columns)), int(starts[-1])


def _is_strict(data: Array, quotes: Array, delimiter: str) -> bool:
    """Tell whether the quotes are as RFC 4180 has them, and there is no lone CR and no NUL."""
    if not delimiter.isascii() or delimiter in ' "\r\n' or data.min() == 0:
        return False
    opening, closing = quotes[::2], quotes[1::2]  # a doubled quote closes and opens again
    before = data[opening[opening > 0] - 1]
    after = data.take(closing + 1, mode="clip")
    after_returns = data.take(np.flatnonzero(data == _CR) + 1, mode="clip")
    signs = [ord(delimiter), _QUOTE, _LF, _CR]
    return bool(np.isin(np.append(before, after), signs).all() and (after_returns == _LF).all())


def _cells(
    records: Array, delimiter: str, width: int, positions: tuple[int, ...]
) -> list[pa.Array]:
    """Return the stripped cells at some positions."""
    names = [str(position) for position in range(width)]
    types = {names[position]: pa.large_string() for position in positions}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(records),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(records) + 1, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(check_utf8=False, column_types=types, include_columns=[*types]),
    )
    return [pc.utf8_trim_whitespace(table[names[at]]).combine_chunks() for at in positions]
