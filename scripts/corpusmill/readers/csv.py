"""`format: csv`: RFC 4180, through Python's parser, which knows each record's line."""

import csv
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from corpusmill.config.corpora import Csv
from corpusmill.readers import limits, tables
from corpusmill.readers.base import Block
from corpusmill.readers.blocks import gathered
from corpusmill.readers.text import file_lines
from loaders.errors import InputError

_SAMPLE = 50
_HINT = 'If the cells are separated by something else, set `delimiter`, such as ";".'
_CURE = f"Put a cell that holds the separator or a line break in double quotes. {_HINT}"
# The parser would end a record at a lone CR, so that travels as a character no text can hold.
_CR = "\ud800"
_DECLARED = re.compile(r'"?sep=(.)"?\s*')  # a first line that spreadsheets understand


def read(corpus: Csv, files: Mapping[str, Path], langs: Sequence[str]) -> Iterator[Block]:
    return gathered(_rows(corpus, files["data"], langs))


def _rows(corpus: Csv, path: Path, langs: Sequence[str]) -> Iterator[tuple[int, list[bytes]]]:
    delimiter, skip, layout = _dialect(corpus, path, langs)
    if layout is None:
        return
    above = layout.line if layout.header else skip
    blank = range(0)  # lines held back until text follows them
    for line, cells in _records(path, corpus.encoding, delimiter, skip):
        if line <= above:
            continue
        filled = tables.filled(cells)
        if not filled:
            blank = range(blank.start or line, line + 1)
            continue
        if filled > layout.cells or len(cells) < layout.least:
            raise layout.misfit(path, line, len(cells), _CURE)
        if blank:
            yield from ((empty, [b""] * len(langs)) for empty in blank)
            blank = range(0)
        yield line, [cells[at].strip().encode() for at in layout.positions]


def _dialect(
    corpus: Csv, path: Path, langs: Sequence[str]
) -> tuple[str, int, tables.Layout | None]:
    """The delimiter, the lines to skip and the layout. Named columns prove a delimiter right."""
    with closing(_lines(path, corpus.encoding)) as lines:
        declared = _DECLARED.fullmatch(next(lines, ""))
        for _ in islice(lines, 20 * _SAMPLE):
            pass  # a wrong encoding is to be named now, and not to count against a delimiter
    skip = 1 if declared else 0
    named = any(isinstance(corpus.columns[lang], str) for lang in langs)
    delimiters = corpus.delimiter or (declared and declared[1])
    if not delimiters:
        delimiters = ",;\t|" if named else _even_delimiter(corpus, path)
    faults = []
    for delimiter in delimiters:
        try:
            with closing(_records(path, corpus.encoding, delimiter, skip)) as records:
                return delimiter, skip, tables.find_layout(corpus, langs, records, path, _HINT)
        except InputError as fault:
            faults.append(str(fault))
    raise InputError(faults[0])


def _even_delimiter(corpus: Csv, path: Path) -> str:
    """With no names to go by: the one delimiter that cuts the first rows alike, or else a comma."""
    last = max((at for at in corpus.columns.values() if isinstance(at, int)), default=0)
    even = ""
    for delimiter in ",;\t":
        with suppress(InputError), closing(_records(path, corpus.encoding, delimiter, 0)) as rows:
            widths = {len(cells) for _, cells in islice(rows, _SAMPLE) if tables.filled(cells)}
            if len(widths) == 1 and min(widths) > last and (delimiter == "," or min(widths) > 1):
                even += delimiter
    if len(even) > 1:
        raise InputError(
            f"{path}: its cells may be separated by {' or by '.join(map(repr, even))}. "
            "Set the corpus's `delimiter`."
        )
    return even or ","


def _lines(path: Path, encoding: str) -> Generator[str, None, None]:
    for block in file_lines(path, encoding):
        for start in range(0, len(block.lines), 4096):
            yield from block.texts[0][start : start + 4096].to_pylist()


def _records(
    path: Path, encoding: str, delimiter: str, skip: int
) -> Generator[tuple[int, list[str]], None, None]:
    start, end, size, lone = skip + 1, skip, 0, False  # of the record that is being read

    def lines() -> Iterator[str]:
        nonlocal end, size, lone
        # A quoted cell waits here until it may end: the parser takes four bytes for a character.
        quoted = bytearray()
        for line in islice(_lines(path, encoding), skip, None):
            end, size = end + 1, size + len(line.encode())
            if size > limits.MAX_ROW_BYTES:
                raise limits.too_large(f"{path}, line {start}", "Is a quote left open?")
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
    parser = csv.reader(lines(), delimiter=delimiter, strict=True, skipinitialspace=True)
    try:
        for cells in parser:
            yield start, [cell.replace(_CR, "\r") for cell in cells] if lone else cells
            start, size, lone = end + 1, 0, False
    except csv.Error as error:
        raise InputError(
            f"{path}, line {start}: a quote is left open, or text follows a closing one ({error}). "
            f"In a quoted cell, a quote is written twice. {_HINT}"
        ) from None


def _is_too_wide(line: str, delimiter: str) -> bool:
    """Counted before the parser makes an object of every cell."""
    mark = re.escape(delimiter)
    cell = rf'(?: *+"(?:[^"]++|"")*+"|(?! *")[^{mark}]*+){mark}'
    return re.match(f"(?:{cell}){{{tables.MAX_CELLS}}}+", line) is not None
