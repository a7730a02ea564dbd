"""`format: json`: one array of rows, or what `records` leads to. A row's line is its number."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from corpusmill.readers.base import Block
from corpusmill.readers.blocks import gathered
from corpusmill.readers.faults import Cause, RowError
from corpusmill.readers.format import ReadRequest
from corpusmill.readers.json_record import RecordPlaces, record_texts
from corpusmill.readers.json_stream import JsonStream, Value
from corpusmill.readers.json_wrappers import records_advice
from corpusmill.readers.records import ITSELF, RecordFormat
from corpusmill.readers.streams import opened
from corpusmill.readers.text import MARK, utf8_chunks
from loaders.errors import InputError

_ONE_VALUE = (
    "`format: json` reads one array or object. For one on each line, use `format: jsonl`; "
    "`jq -c` puts each on a line."
)


class Json(RecordFormat):
    format: Literal["json"]
    numbered_by = "record"

    def read(self, request: ReadRequest) -> Iterator[Block]:
        path, faults, wanted = request.path, request.faults, RecordPlaces.of(self, request.langs)

        def row(number: int, line: int, text: str) -> list[bytes | None]:
            if faults.are_allowed and MARK.decode(errors="surrogatepass") in text:
                faults.note(path, number, Cause.ENCODING)
            try:
                return record_texts(text, wanted, f"{path}, line {line}, record {number}")
            except RowError as error:
                faults.report(path, number, error)
                return wanted.empty_row

        with opened(path) as stream:
            chunks = utf8_chunks(stream, path, self.encoding, marking=faults.are_allowed)
            records = enumerate(_records(self, wanted, JsonStream(path, chunks), path), 1)
            yield from gathered((number, row(number, *record)) for number, record in records)


def _records(corpus: Json, wanted: RecordPlaces, stream: JsonStream, path: Path) -> Iterator[Value]:
    try:
        opening = stream.peek()
        if opening not in ("[", "{"):
            stream.refuse(f"the file starts with {stream.excerpt}", _ONE_VALUE)
        if corpus.records:
            yield from stream.rows(corpus.records, wanted.needs_object)
        elif opening == "[":
            yield from stream.rows(ITSELF, of_objects=False)
        else:
            record = stream.value()
            advice = records_advice(corpus, record[1], joins_strings=False)
            if advice and not stream.peek():
                raise InputError(f"{path} is one object, with the rows inside it. {advice}")
            if not stream.peek():
                yield record
        if stream.peek():
            kind = "array" if opening == "[" else "object"
            stream.refuse(f"{stream.excerpt} follows the {kind}", _ONE_VALUE)
    except RowError as error:
        if error.cause == Cause.ENCODING:
            raise
        raise InputError(str(error)) from None  # nothing after such a fault can be read
