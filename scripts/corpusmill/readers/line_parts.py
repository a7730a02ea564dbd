"""One part of an uncompressed file of lines, found without reading the other parts.

Parts are cut after a line that has text. Blank lines therefore go with the text that follows them,
and a part that ends in blank lines is the one that ends the file.
"""

import codecs
import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from corpusmill.readers import limits
from corpusmill.readers.base import Block, FilePart
from corpusmill.readers.faults import Faults
from corpusmill.readers.streams import opened
from corpusmill.readers.text import BOM, count_lines, file_lines, split_lines
from loaders.errors import InputError

_STEP = 1 << 16  # a long line is passed over in pieces of this size
# Byte 0x0A is a line feed wherever it stands in these, and no state lasts from line to line.
_DIVISIBLE_ENCODINGS = re.compile(
    r"utf-8|ascii|iso8859-\d+|cp(125\d|437|85\d|866|874|932|949|950)|koi8-.|mac-.+"
    r"|gbk|gb2312|big5|shift_jis"
)


def can_cut_lines(encoding: str) -> bool:
    return _DIVISIBLE_ENCODINGS.fullmatch(encoding) is not None


@dataclass(frozen=True)
class LinePart:
    path: Path
    encoding: str
    part: FilePart
    first_lines: int = 1  # at least so many lines with text stay in part 0

    def read(
        self, rows: Callable[[Iterator[Block]], Iterator[Block]], faults: Faults
    ) -> Iterator[Block]:
        """What `rows` makes of this part's lines, which are as `split_lines` gives them."""
        if self.part.count == 1:
            yield from rows(file_lines(self.path, self.encoding, faults=faults))
            return
        try:
            yield from rows(self._lines(1, faults))
        except InputError:
            if self.part.index:  # meet the fault again, with the file's own line numbers
                deque(rows(self._lines(self.lines_before() + 1, faults)), maxlen=0)
            raise

    def lines_before(self) -> int:
        with opened(self.path) as file:
            start = self._cut(file, self.part.index)
            file.seek(0)
            before = _Limited(file, start)
            return sum(map(count_lines, iter(lambda: before.read(limits.BLOCK_BYTES), b"")))

    def _lines(self, line: int, faults: Faults) -> Iterator[Block]:
        with opened(self.path) as file:
            start, stop = self._cut(file, self.part.index), self._cut(file, self.part.index + 1)
            file.seek(start)
            stream = _Limited(file, stop - start)
            yield from split_lines(stream, self.path, self.encoding, line, not start, faults=faults)

    def _cut(self, file: BinaryIO, index: int) -> int:
        """The byte at which part `index` starts."""
        size = file.seek(0, os.SEEK_END)
        if index in (0, self.part.count):
            return size if index else 0
        file.seek(0)
        _pass_line(file)  # it may be blank but for a BOM
        for _ in range(self.first_lines - 1):
            _pass_text(file, self.encoding)
        file.seek(max(file.tell() - 1, size * index // self.part.count, 0))
        _pass_line(file)
        _pass_text(file, self.encoding)
        return file.tell()


@dataclass
class _Limited:
    """The next `left` bytes of a file."""

    file: BinaryIO
    left: int

    def read(self, size: int, /) -> bytes:
        data = self.file.read(min(size, self.left))
        self.left -= len(data)
        return data


def _pass_line(file: BinaryIO) -> None:
    while (piece := file.readline(_STEP)) and not piece.endswith(b"\n"):
        pass


def _pass_text(file: BinaryIO, encoding: str) -> None:
    """From the start of a line to the end of the next one that is not blank."""
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    while piece := file.readline(_STEP):
        if decoder.decode(piece).lstrip(BOM).strip():
            if not piece.endswith(b"\n"):
                _pass_line(file)
            return
