"""The fast path of CSV: a block's cells are found by array code, as Python's parser finds them."""

import numpy as np
import pyarrow.compute as pc

from corpusmill.readers import limits, spans, tables
from corpusmill.readers.base import Block
from corpusmill.readers.blocks import marks, sizes
from loaders.format.columns import Array

_LF, _CR, _SPACE, _QUOTE = b'\n\r "'


def read_block(
    block: Block, delimiter: str, layout: tables.TableShape, above: int
) -> tuple[Block, int] | None:
    """The whole records of some lines, after their `marks`, and how many lines they take.

    The first line must start a record. Records that start at line `above` or before are left out.
    None unless the row parser is sure to give the same, and so for any record that it would refuse.
    """
    data, offsets = spans.flat(block.texts[0])
    if len(data) > min(spans.MAX_BYTES, limits.MAX_ROW_BYTES):
        return None
    if not delimiter.isascii() or delimiter in ' "\r\n':
        return None
    data = data.copy() if data[-1] == _LF else np.append(data, np.uint8(_LF))
    line_ends = np.append(offsets[1:-1], len(data)) - 1  # [lines]
    found = _cell_ends(data, ord(delimiter))
    if found is None:
        return None
    ends, removed = found  # [cells], and the bytes in quoted cells that are not text

    lasts = np.flatnonzero(data[ends] == _LF)  # [records]: each one's last cell
    bounds = np.concatenate([[0], lasts + 1])  # [records + 1]
    if np.diff(bounds, append=len(ends)).max() >= tables.MAX_CELLS:
        return None
    used = np.concatenate([[0], np.searchsorted(line_ends, ends[lasts]) + 1])  # [records + 1]
    skipped = np.searchsorted(block.lines[used[:-1]], above, "right")
    bounds, used = bounds[skipped:], used[skipped:]
    firsts, counts = bounds[:-1], np.diff(bounds)

    data[ends] = _SPACE  # cells are stripped, so a space is as good as nothing
    cuts = np.concatenate([[0], ends + 1])  # [cells + 1]
    if len(removed):
        data, cuts = spans.without(data, cuts, removed, removed + 1)
    cells = spans.cut(data, cuts)
    taken = (spans.cells_at(cells, firsts, counts, at) for at in layout.positions)
    columns = [pc.utf8_trim_whitespace(column) for column in taken]

    def have_text(start: Array, stop: Array) -> Array:
        """For some records, whether there is text from one cell up to another."""
        texts = spans.between(data, cuts[start], cuts[stop])
        return sizes(pc.utf8_trim_whitespace(texts)) > 0

    filled = np.any([sizes(column) for column in columns], axis=0)  # [records]
    unsure, long = np.flatnonzero(~filled), np.flatnonzero(counts > layout.cells)
    filled[unsure] = have_text(firsts[unsure], bounds[unsure + 1])
    if (
        have_text(firsts[long] + layout.cells, bounds[long + 1]).any()
        or (filled & (counts < layout.least)).any()
        or (~filled & (np.diff(used) > 1)).any()
    ):
        return None
    return Block(block.lines[used[:-1]], (marks(filled), *columns)), int(used[-1])


def _cell_ends(data: Array, delimiter: int) -> tuple[Array, Array] | None:
    """Where the byte after each cell is, and which bytes of quoted cells are not their text.

    The quotes around a cell become spaces in `data`. None if text follows a closing quote.
    """
    is_sign = data == delimiter
    is_sign |= data == _LF
    is_sign |= data == _QUOTE
    signs = np.flatnonzero(is_sign)
    is_quote = data.take(signs) == _QUOTE
    among_signs = np.flatnonzero(is_quote)
    ends, quotes = signs.compress(~is_quote), signs.take(among_signs)
    if not len(quotes):
        return ends, quotes
    firsts, lengths = spans.runs(quotes)
    runs_at = among_signs[firsts] - firsts  # [runs]: how many of `ends` come before each
    starts = quotes[firsts]  # [runs]
    spaces = spans.count_before(data, starts, _SPACE)
    if spaces is None:
        return None
    before = data[starts - spaces - 1]  # at -1 is the block's last LF
    may_open = (before == delimiter) | (before == _LF)
    # An even run of quotes leaves us inside a quoted cell, or outside, as we were. An odd run at
    # what looks like a cell's start opens or closes one. Any other closes one, or is plain text.
    odd = (lengths & 1).astype(bool)
    turns = np.cumsum(odd & may_open)
    since = turns - np.maximum.accumulate(turns * (odd & ~may_open))
    inside = np.concatenate([[False], since & 1 == 1])  # [runs + 1]: before each run, and after all
    opens = may_open & ~inside[:-1]
    closes = (opens | inside[:-1]) & ~inside[1:]

    closing = (starts + lengths - 1)[closes]
    after = data[closing + 1]
    at_line_end = data[closing + 1 + (after == _CR)] == _LF
    if not (at_line_end | (after == delimiter)).all():
        return None

    quoted = np.repeat(inside, np.diff(runs_at, prepend=0, append=len(ends)))  # [ends]
    breaks = ends.compress(quoted)
    returns = breaks[(data[breaks] == _LF) & (data[breaks - 1] == _CR)] - 1
    # Half of a run's doubled quotes go.
    doubled = np.flatnonzero((lengths > 1) & (opens | inside[:-1]))
    pairs = (lengths[doubled] - opens[doubled] - closes[doubled]) // 2
    halves = spans.ranges(starts[doubled] + opens[doubled], pairs)
    data[starts[opens]] = data[closing] = _SPACE
    return ends.compress(~quoted), np.sort(np.concatenate([returns, halves]), kind="stable")
