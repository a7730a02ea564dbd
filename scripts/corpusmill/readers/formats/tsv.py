"""`format: tsv`: a row for each line, cut at every tab. With `quoted`, a CSV with tabs."""

from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import StrictBool

from corpusmill.arrays import lengths
from corpusmill.readers import tables, tsv_quoting
from corpusmill.readers.base import Block, FilePart
from corpusmill.readers.blocks import part as block_part
from corpusmill.readers.blocks import stripped, taken, without_blank_end
from corpusmill.readers.csv_records import read_records
from corpusmill.readers.faults import Faults
from corpusmill.readers.format import ReadRequest
from corpusmill.readers.line_parts import LinePart, can_cut_lines
from corpusmill.readers.text import file_lines
from loaders.format.columns import Array

_HINT = (
    "If the file is not separated by tabs, use `format: csv`. If its cells are in quotes, set "
    "`quoted: true`."
)
_CURE = (
    "Give every row as many tabs. A cell of a TSV cannot hold a tab or a line break; "
    "if such cells are in quotes, set `quoted: true`."
)


class Tsv(tables.TableFormat):
    format: Literal["tsv"]
    quoted: StrictBool | None = None
    settles_quotes = True

    def read(self, request: ReadRequest) -> Iterator[Block]:
        if self.quoted:
            yield from read_records(self, request, "\t")
            return
        path, faults, part = request.path, request.faults, request.part
        with closing(_rows(path, self.encoding, faults.apart())) as rows:
            layout = tables.find_layout(self, request.langs, rows, path, _HINT)
        if layout is None:
            return
        above = layout.line if layout.header and not part.index else 0

        def cut(blocks: Iterator[Block]) -> Iterator[Block]:
            is_settled = self.quoted is not None
            for block in (block for block in blocks if block.lines[-1] > above):
                lines = block_part(block, max(0, above + 1 - int(block.lines[0])))
                rows = _cut(lines, layout, path, faults)
                if not is_settled and any(
                    pc.any(pc.starts_with(x, '"')).as_py() for x in rows.texts[1:]
                ):
                    tsv_quoting.refuse_if_quoted(path, self.encoding, lines)
                    is_settled = True
                yield rows

        # The whole line rides along: a row is blank only if the other columns are blank too.
        blocks = self._lines(path, part).read(lambda lines: without_blank_end(cut(lines)), faults)
        yield from map(layout.finished, blocks)

    @property
    def is_divisible(self) -> bool:
        """A part of a quoted file could not tell whether it starts within quotes."""
        return not self.quoted and can_cut_lines(self.encoding)

    def lines_before(self, path: Path, part: FilePart) -> int:
        return self._lines(path, part).lines_before()

    def _lines(self, path: Path, part: FilePart) -> LinePart:
        """Part 0 gets all the titles that there may be, the header and a row."""
        first_lines = tables.HEADER_LINES + 2 if self.has_header else 1
        return LinePart(path, self.encoding, part, first_lines)


def _rows(
    path: Path, encoding: str, faults: Faults
) -> Generator[tuple[int, list[str]], None, None]:
    for block in file_lines(path, encoding, faults=faults):
        for at in np.flatnonzero(lengths(stripped(block).texts[0])):
            cells = block.texts[0][at].as_py().split("\t", tables.MAX_CELLS)
            if len(cells) > tables.MAX_CELLS:
                raise tables.too_wide(path, block.lines[at])
            yield int(block.lines[at]), cells


def _cut(block: Block, layout: tables.TableShape, path: Path, faults: Faults) -> Block:
    """The stripped line, then the cells asked for."""
    lines = block.texts[0]
    whole = pc.utf8_trim_whitespace(lines)
    rows = pc.split_pattern(lines, "\t", max_splits=layout.cells)  # the last piece is any excess
    cells = pc.utf8_trim_whitespace(rows.values)
    offsets = np.from_dlpack(rows.offsets).astype(np.int64)  # [rows + 1]
    starts, last, counts = offsets[:-1], offsets[1:] - 1, np.diff(offsets)
    long = (counts > layout.cells) & (lengths(cells)[last] > 0)
    short = (counts < layout.least) & (lengths(whole) > 0)
    for at in np.flatnonzero(long | short).tolist():
        line, found = block.lines[at], lines[at].as_py().count("\t") + 1
        faults.report(path, line, layout.misfit(path, line, found, _CURE))
    columns = (_cells_at(cells, starts, counts, position) for position in layout.positions)
    return Block(block.lines, (whole, *columns))


def _cells_at(cells: pa.Array, firsts: Array, counts: Array, position: int) -> pa.Array:
    """Take a cell of each row, which has `counts` from `firsts`. A short row gives an empty one."""
    found, is_short = taken(cells, firsts + np.minimum(position, counts - 1)), counts <= position
    return pc.if_else(pa.array(is_short), "", found) if is_short.any() else found
