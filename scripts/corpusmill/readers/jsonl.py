"""`format: jsonl`: a JSON object on each line."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from corpusmill.config.corpora import Jsonl
from corpusmill.readers import json_shapes, spans
from corpusmill.readers.base import WHOLE_FILE, Block, FilePart
from corpusmill.readers.blocks import (
    BLANK,
    FILLED,
    gathered,
    marks,
    sizes,
    stripped,
    without_blank_end,
)
from corpusmill.readers.faults import Faults, RowError
from corpusmill.readers.fields import null_where
from corpusmill.readers.json_record import Wanted, record_texts
from corpusmill.readers.line_parts import LinePart


def read(
    corpus: Jsonl,
    files: Mapping[str, Path],
    langs: Sequence[str],
    faults: Faults,
    part: FilePart = WHOLE_FILE,
) -> Iterator[Block]:
    path, wanted = files["data"], Wanted.of(corpus, langs)
    lines = LinePart(path, corpus.encoding, part, block_bytes=spans.BLOCK_BYTES)
    for block in lines.read(lambda x: without_blank_end(_marked(x, path, wanted, faults)), faults):
        marked, *columns = block.texts
        fields = (null_where(own, sizes(marked) == 0) for own in columns[len(langs) :])
        yield Block(block.lines, (*columns[: len(langs)], *fields))


def lines_before(corpus: Jsonl, files: Mapping[str, Path], part: FilePart) -> int:
    return LinePart(files["data"], corpus.encoding, part).lines_before()


def _marked(blocks: Iterator[Block], path: Path, wanted: Wanted, faults: Faults) -> Iterator[Block]:
    """The rows' `marks`, then what is wanted of them."""
    for block in blocks:
        if found := not wanted.messages and json_shapes.read_block(block.texts[0], wanted):
            filled, columns = found
            yield Block(block.lines, (marks(filled), *columns))
        else:
            yield from gathered(_rows(stripped(block), path, wanted, faults))


def _rows(
    block: Block, path: Path, wanted: Wanted, faults: Faults
) -> Iterator[tuple[int, list[bytes | None]]]:
    empty: list[bytes | None] = [b""] * (len(wanted.texts) + len(wanted.fields))
    for number, line in zip(block.lines.tolist(), block.texts[0].to_pylist(), strict=True):
        try:
            texts = record_texts(line, wanted, f"{path}, line {number}") if line else empty
        except RowError as error:
            faults.report(path, number, error)
            texts = empty
        yield number, [FILLED if line else BLANK, *texts]
