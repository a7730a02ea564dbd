"""`format: csv`: a row for each record, which may have several lines."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator

from corpusmill.readers.base import Block
from corpusmill.readers.csv_records import read_records
from corpusmill.readers.format import ReadRequest
from corpusmill.readers.tables import TableFormat


def _delimiter(character: str) -> str:
    if len(character) != 1 or character in ' "\r\n':
        raise ValueError('a delimiter is one character, such as ";" or "\\t" in double quotes')
    return character


class Csv(TableFormat):
    format: Literal["csv"]
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = None

    def read(self, request: ReadRequest) -> Iterator[Block]:
        return read_records(self, request, self.delimiter)
