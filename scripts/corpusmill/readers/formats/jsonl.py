"""`format: jsonl`: a JSON object on each line."""

from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Literal

from corpusmill.arrays import lengths
from corpusmill.readers import json_blocks
from corpusmill.readers.base import Block, FilePart
from corpusmill.readers.blocks import (
    BLANK,
    FILLED,
    filled_rows,
    gathered,
    marks,
    stripped,
    without_blank_end,
)
from corpusmill.readers.faults import Cause, Faults, RowError
from corpusmill.readers.fields import null_where
from corpusmill.readers.format import ReadRequest
from corpusmill.readers.json_record import RecordPlaces, record_texts
from corpusmill.readers.json_stream import JsonStream
from corpusmill.readers.json_wrappers import records_advice
from corpusmill.readers.line_parts import LinePart, can_cut_lines
from corpusmill.readers.records import RecordFormat
from corpusmill.readers.streams import bare
from corpusmill.readers.text import file_lines
from loaders.errors import InputError

_Row = tuple[int, list[bytes | None]]


class Jsonl(RecordFormat):
    format: Literal["jsonl"]

    def read(self, request: ReadRequest) -> Iterator[Block]:
        path, langs, faults, part = request.path, request.langs, request.faults, request.part
        wanted = RecordPlaces.of(self, langs)
        if self.records:
            yield from gathered(_items(path, self.encoding, self.records, wanted, faults))
            return

        def rows(blocks: Iterator[Block]) -> Iterator[Block]:
            checked = blocks if part.index else _without_wrapper(blocks, self, path)
            return without_blank_end(_marked(checked, path, wanted, faults))

        lines = LinePart(path, self.encoding, part)
        for block in lines.read(rows, faults):
            marked, *columns = block.texts
            fields = (null_where(column, lengths(marked) == 0) for column in columns[len(langs) :])
            yield Block(block.lines, (*columns[: len(langs)], *fields))

    @property
    def is_divisible(self) -> bool:
        """With `records`, a part could not tell the number of its first row."""
        return not self.records and can_cut_lines(self.encoding)

    def lines_before(self, path: Path, part: FilePart) -> int:
        return LinePart(path, self.encoding, part).lines_before()


def _marked(
    blocks: Iterator[Block], path: Path, wanted: RecordPlaces, faults: Faults
) -> Iterator[Block]:
    """The rows' `marks`, then what is wanted of them."""
    for block in blocks:
        if found := not wanted.messages and json_blocks.read_block(block.texts[0], wanted):
            filled, columns = found
            yield Block(block.lines, (marks(filled), *columns))
        else:
            yield from gathered(_rows(stripped(block), path, wanted, faults))


def _rows(block: Block, path: Path, wanted: RecordPlaces, faults: Faults) -> Iterator[_Row]:
    empty = wanted.empty_row
    for number, line in zip(block.lines.tolist(), block.texts[0].to_pylist(), strict=True):
        try:
            texts = record_texts(line, wanted, f"{path}, line {number}") if line else empty
        except RowError as error:
            faults.report(path, number, error)
            texts = empty
        yield number, [FILLED if line else BLANK, *texts]


def _without_wrapper(blocks: Iterator[Block], corpus: Jsonl, path: Path) -> Iterator[Block]:
    """Refuse a JSON document that was saved on one line, whose rows would be read as one."""
    if (first := next(blocks, None)) is None:
        return
    line = first.texts[0][0].as_py() if filled_rows(stripped(first)) == 1 else ""
    is_document = line and (not line.endswith("\n") or bare(path.name).lower().endswith(".json"))
    advice = is_document and records_advice(corpus, line, joins_strings=True)
    if advice and _has_one_line(path, corpus.encoding):
        raise InputError(
            f"{path} is one object, with the rows inside it. {advice} If it is one row, name the "
            "file *.jsonl and end it with a line feed."
        )
    yield first
    yield from blocks


def _has_one_line(path: Path, encoding: str) -> bool:
    with closing(file_lines(path, encoding, faults=Faults(are_allowed=True))) as blocks:
        return all(block.lines[-1] == 1 for block in without_blank_end(map(stripped, blocks)))


def _items(
    path: Path, encoding: str, records: str, wanted: RecordPlaces, faults: Faults
) -> Iterator[_Row]:
    """The rows at `records` in each line. A line that cannot be read is one malformed row."""
    numbers, of_lines = count(1), faults.apart()
    for block in map(stripped, file_lines(path, encoding, faults=of_lines)):
        for line, text in zip(block.lines.tolist(), block.texts[0].to_pylist(), strict=True):
            stream = JsonStream(path, text=text, line=line)
            try:
                if of_lines.causes.get(path, {}).pop(line, None):
                    stream.refuse(Cause.ENCODING, "", Cause.ENCODING)
                items = list(stream.rows(records, wanted.needs_object)) if text else []
                if stream.peek():
                    stream.refuse(
                        f"{stream.excerpt} follows the JSON", "Give it a line of its own."
                    )
            except RowError as error:
                if error.cause == Cause.JSON:
                    error.args = (f"{error} For JSON over several lines, use `format: json`.",)
                faults.report(path, number := next(numbers), error)
                yield number, wanted.empty_row
                continue
            for (_, item), number in zip(items, numbers, strict=False):
                try:
                    texts = record_texts(item, wanted, f"{path}, line {line}, record {number}")
                except RowError as error:
                    faults.report(path, number, error)
                    texts = wanted.empty_row
                yield number, texts
