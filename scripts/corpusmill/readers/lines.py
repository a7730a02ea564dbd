"""`format: lines`: a row for each line."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from corpusmill.config.corpora import Lines
from corpusmill.readers.base import Block
from corpusmill.readers.blocks import stripped, without_blank_end
from corpusmill.readers.text import file_lines


def read(corpus: Lines, files: Mapping[str, Path], langs: Sequence[str]) -> Iterator[Block]:
    for block in without_blank_end(map(stripped, file_lines(files["data"], corpus.encoding))):
        yield Block(block.lines, block.texts * len(langs))
