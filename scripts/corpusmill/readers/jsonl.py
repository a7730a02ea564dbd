"""`format: jsonl`: a JSON object on each line."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from corpusmill.config.corpora import Jsonl
from corpusmill.readers import json_shapes, spans
from corpusmill.readers.base import WHOLE_FILE, Block, FilePart
from corpusmill.readers.blocks import BLANK, FILLED, gathered, marks, stripped, without_blank_end
from corpusmill.readers.json_record import line_texts
from corpusmill.readers.line_parts import LinePart


def read(
    corpus: Jsonl, files: Mapping[str, Path], langs: Sequence[str], part: FilePart = WHOLE_FILE
) -> Iterator[Block]:
    path, fields = files["data"], [corpus.columns[lang] for lang in langs]
    lines = LinePart(path, corpus.encoding, part, block_bytes=spans.BLOCK_BYTES)
    for block in lines.read(lambda blocks: without_blank_end(_marked(blocks, path, fields))):
        yield Block(block.lines, block.texts[1:])


def lines_before(corpus: Jsonl, files: Mapping[str, Path], part: FilePart) -> int:
    return LinePart(files["data"], corpus.encoding, part).lines_before()


def _marked(blocks: Iterator[Block], path: Path, fields: list[str]) -> Iterator[Block]:
    """The rows' `marks`, then their fields."""
    for block in blocks:
        if found := json_shapes.read_block(block.texts[0], fields):
            filled, columns = found
            yield Block(block.lines, (marks(filled), *columns))
        else:
            yield from gathered(_rows(stripped(block), path, fields))


def _rows(block: Block, path: Path, fields: list[str]) -> Iterator[tuple[int, list[bytes]]]:
    for number, line in zip(block.lines.tolist(), block.texts[0].to_pylist(), strict=True):
        if line:
            yield number, [FILLED, *line_texts(line, fields, path, number)]
        else:
            yield number, [BLANK] * (1 + len(fields))
