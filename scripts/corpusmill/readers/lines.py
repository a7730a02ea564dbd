"""`format: lines`: a row for each line."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from corpusmill.config.corpora import Lines
from corpusmill.readers.base import WHOLE_FILE, Block, FilePart
from corpusmill.readers.blocks import stripped, without_blank_end
from corpusmill.readers.faults import Faults
from corpusmill.readers.line_parts import LinePart


def read(
    corpus: Lines,
    files: Mapping[str, Path],
    langs: Sequence[str],
    faults: Faults,
    part: FilePart = WHOLE_FILE,
) -> Iterator[Block]:
    lines = LinePart(files["data"], corpus.encoding, part)
    for block in lines.read(lambda blocks: without_blank_end(map(stripped, blocks)), faults):
        yield Block(block.lines, block.texts * len(langs))


def lines_before(corpus: Lines, files: Mapping[str, Path], part: FilePart) -> int:
    return LinePart(files["data"], corpus.encoding, part).lines_before()
