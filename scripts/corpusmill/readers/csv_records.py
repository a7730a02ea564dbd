"""The records of a CSV: RFC 4180, as Python's parser reads it. Most blocks take the fast path."""

import csv
import re
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from corpusmill.readers import csv_blocks, limits, tables
from corpusmill.readers.base import Block
from corpusmill.readers.blocks import BLANK, FILLED, gathered, joined, part, without_blank_end
from corpusmill.readers.faults import Cause, Faults, RowError
from corpusmill.readers.format import ReadRequest
from corpusmill.readers.tables import TableFormat
from corpusmill.readers.text import file_lines
from loaders.errors import InputError

_SAMPLE = 50
_HINT = 'If something else separates the cells, use `format: csv` and set `delimiter`, such as ";".'
_CURE = f"Put a cell that holds the separator or a line break in double quotes. {_HINT}"
# The parser would end a record at a lone CR, so that travels as a character no text can hold.
_CR = "\ud800"
_DECLARED = re.compile(r'"?sep=(.)"?\s*')  # a first line that spreadsheets understand


def read_records(corpus: TableFormat, request: ReadRequest, stated: str | None) -> Iterator[Block]:
    """Yield a table's rows. `stated` is the delimiter, unless the file has to show it."""
    path, faults = request.path, request.faults
    delimiter, skip, layout = _dialect(corpus, stated, path, request.langs, faults.apart())
    if layout is None:
        return
    of_lines = faults.apart()
    table = _Table(
        path, delimiter, layout, layout.line if layout.header else skip, faults, of_lines
    )
    for block in without_blank_end(table.marked(_blocks(path, corpus.encoding, skip, of_lines))):
        yield layout.finished(block)


@dataclass(frozen=True)
class _Table:
    path: Path
    delimiter: str
    layout: tables.TableShape
    above: int  # records that start on this line, or before it, are not rows
    faults: Faults
    of_lines: Faults  # of those that are not parsed yet. A record may have several

    def marked(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """The rows' `marks`, then their cells."""
        rest = None  # lines that are not read yet. The first starts a record
        for block in blocks:
            if rest and len(rest.lines):
                block = joined(rest, block)
            is_sound = not self.of_lines.causes.get(self.path)
            if found := is_sound and csv_blocks.read_block(
                block, self.delimiter, self.layout, self.above
            ):
                rows, used = found
                yield rows
                rest = part(block, used)
            else:
                lines = _Lines(block, blocks)
                yield from gathered(self._parsed(lines, int(block.lines[-1])))
                rest = lines.rest()
        if rest and len(rest.lines):
            yield from gathered(self._parsed(_Lines(rest, blocks), int(rest.lines[-1])))

    def _parsed(self, lines: "_Lines", last: int) -> Iterator[tuple[int, list[bytes]]]:
        """By the row parser, until a record ends on line `last` or after it."""
        layout = self.layout
        blank = 0  # the line of the record before this one, if that is blank
        for line, end, cells in _parse(
            lines, lines.last + 1, self.path, self.delimiter, self.faults
        ):
            filled = tables.filled(cells)
            if wrong := self.of_lines.causes.get(self.path):
                for cause in filter(
                    None, [wrong.pop(number, None) for number in range(line, end + 1)]
                ):
                    self.faults.note(self.path, line, cause)
            if line <= self.above:
                pass
            elif not filled:
                # Each line from one blank record to the next is a row.
                for empty in range(blank + 1 if blank else line, line + 1):
                    yield empty, [BLANK] * (1 + len(layout.positions))
                blank = line
            else:
                if filled > layout.cells or len(cells) < layout.least:
                    misfit = layout.misfit(self.path, line, len(cells), _CURE)
                    self.faults.report(self.path, line, misfit)
                cells += [""] * (layout.cells - len(cells))
                yield line, [FILLED, *(cells[at].strip().encode() for at in layout.positions)]
                blank = 0
            if end == lines.last >= last and blank in (0, lines.last):
                return


class _Lines:
    """Hands out the lines of a block, and of as many further blocks as are asked for."""

    def __init__(self, block: Block, further: Iterator[Block]) -> None:
        self._block, self._further = block, further
        self.last = int(block.lines[0]) - 1  # the number of the last line handed out

    def __iter__(self) -> Iterator[str]:
        for block in chain([self._block], self._further):
            self._block = block
            for line in _strings([block]):
                self.last += 1
                yield line

    def rest(self) -> Block:
        return part(self._block, self.last + 1 - int(self._block.lines[0]))


def _dialect(
    corpus: TableFormat, stated: str | None, path: Path, langs: Sequence[str], faults: Faults
) -> tuple[str, int, tables.TableShape | None]:
    """The delimiter, the lines to skip and the layout. Named columns prove a delimiter right."""
    with closing(_blocks(path, corpus.encoding, 0, faults)) as blocks:
        lines = _strings(blocks)
        declared = _DECLARED.fullmatch(next(lines, ""))
        for _ in islice(lines, 20 * _SAMPLE):
            pass  # a wrong encoding is to be named now, and not to count against a delimiter
    skip = 1 if declared else 0
    named = any(isinstance(place, str) for place in corpus.places(langs))
    delimiters = stated or (declared and declared[1])
    if not delimiters:
        delimiters = ",;\t|" if named else _even_delimiter(corpus, path, faults)
    refusals = []
    for delimiter in delimiters:
        try:
            with closing(_records(path, corpus.encoding, delimiter, skip, faults)) as records:
                return delimiter, skip, tables.find_layout(corpus, langs, records, path, _HINT)
        except InputError as error:
            refusals.append(error)
    raise refusals[0]


def _even_delimiter(corpus: TableFormat, path: Path, faults: Faults) -> str:
    """With no names to go by: the one delimiter that cuts the first rows alike, or else a comma."""
    last = max((at for at in corpus.places(corpus.languages) if isinstance(at, int)), default=0)
    even = ""
    for delimiter in ",;\t":
        with (
            suppress(InputError),
            closing(_records(path, corpus.encoding, delimiter, 0, faults)) as rows,
        ):
            widths = {len(cells) for _, cells in islice(rows, _SAMPLE) if tables.filled(cells)}
            if len(widths) == 1 and min(widths) > last and (delimiter == "," or min(widths) > 1):
                even += delimiter
    if len(even) > 1:
        raise InputError(
            f"{path}: its cells may be separated by {' or by '.join(map(repr, even))}. "
            "Set the corpus's `delimiter`."
        )
    return even or ","


def _blocks(path: Path, encoding: str, skip: int, faults: Faults) -> Generator[Block, None, None]:
    for block in file_lines(path, encoding, limits.CSV_BLOCK_BYTES, faults):
        if block.lines[-1] > skip:
            yield part(block, max(0, skip + 1 - int(block.lines[0])))


def _strings(blocks: Iterable[Block]) -> Generator[str, None, None]:
    for block in blocks:
        for start in range(0, len(block.lines), 4096):
            yield from block.texts[0][start : start + 4096].to_pylist()


def _records(
    path: Path, encoding: str, delimiter: str, skip: int, faults: Faults
) -> Generator[tuple[int, list[str]], None, None]:
    with closing(_blocks(path, encoding, skip, faults)) as blocks:
        for line, _, cells in _parse(_strings(blocks), skip + 1, path, delimiter, faults):
            yield line, cells


def _parse(
    source: Iterable[str], start: int, path: Path, delimiter: str, faults: Faults
) -> Iterator[tuple[int, int, list[str]]]:
    """Each record's first and last line, and cells. It takes no line before it needs it.

    Where quotes do not add up, only the record's first line is at fault.
    """
    source, again, held = iter(source), deque[str](), list[str]()
    end, size, lone = start - 1, 0, False  # of the record that is being read, from line `start`

    def lines() -> Iterator[str]:
        nonlocal end, size, lone
        # A quoted cell waits here until it may end: the parser takes four bytes for a character.
        quoted = bytearray()
        while (line := again.popleft() if again else next(source, None)) is not None:
            if faults.are_allowed:
                held.append(line)
            end, size = end + 1, size + len(line.encode())
            if size > limits.MAX_ROW_BYTES:
                error = limits.too_large(f"{path}, line {start}", "Is a quote left open?")
                raise RowError(str(error), Cause.QUOTE) if end > start else error
            if end > start:
                quoted += line.encode()
                if '"' not in line.replace('""', ""):
                    continue
                line, quoted = quoted.decode(), bytearray()
            elif size > tables.MAX_CELLS and _is_too_wide(line, delimiter):
                raise tables.too_wide(path, start)
            if "\r" in line:
                line = line.replace("\r\n", "\n").removesuffix("\r").replace("\r", _CR)
                lone = lone or _CR in line
            yield line

    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_BYTES))
    while True:
        try:
            parser = csv.reader(lines(), delimiter=delimiter, strict=True, skipinitialspace=True)
            for cells in parser:
                yield start, end, [cell.replace(_CR, "\r") for cell in cells] if lone else cells
                start, size, lone = end + 1, 0, False
                held.clear()
            return
        except RowError as error:
            faults.report(path, start, error)
        except csv.Error as error:
            message = (
                f"{path}, line {start}: a quote is left open, or text follows a closing one "
                f"({error}). In a quoted cell, a quote is written twice. {_HINT}"
            )
            faults.report(path, start, RowError(message, Cause.QUOTE))
        yield start, start, held[:1]
        again.extendleft(reversed(held[1:]))
        start, end, size, lone = start + 1, start, 0, False
        held.clear()


def _is_too_wide(line: str, delimiter: str) -> bool:
    """Counted before the parser makes an object of every cell."""
    mark = re.escape(delimiter)
    cell = rf'(?: *+"(?:[^"]++|"")*+"|(?! *")[^{mark}]*+){mark}'
    return re.match(f"(?:{cell}){{{tables.MAX_CELLS}}}+", line) is not None
