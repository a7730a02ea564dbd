"""`format: warc`: a row for each text of a WET file, and for each HTML page of a WARC file."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, Self

from pydantic import model_validator

from corpusmill.readers import limits, web_pages
from corpusmill.readers.base import Block
from corpusmill.readers.blocks import gathered, stripped, with_valid_utf8
from corpusmill.readers.faults import Cause, RowError
from corpusmill.readers.format import OneLanguage, ReadRequest
from corpusmill.readers.warc_records import WarcRecord, warc_records
from loaders.errors import InputError

_FIELD_HEADERS = {"url": b"warc-target-uri", "date": b"warc-date"}
_NOT_UTF8 = "this is not utf-8 text. Set the corpus's `encoding` if the whole file has another."


class Warc(OneLanguage):
    format: Literal["warc"]
    field_places = "url or date"
    numbered_by = "record"

    @model_validator(mode="after")
    def _has_known_fields(self) -> Self:
        for name, field in self.fields.items():
            if field.place not in _FIELD_HEADERS or field.type != "text":
                raise ValueError(f"fields.{name} must be url or date, and of the type text")
        return self

    def read(self, request: ReadRequest) -> Iterator[Block]:
        for block in gathered(self._rows(request)):
            text, *fields = with_valid_utf8(block, partial(_report_bytes, request)).texts
            [text] = stripped(Block(block.lines, (text,))).texts
            yield Block(block.lines, (*[text] * len(request.langs), *fields))

    def _rows(self, request: ReadRequest) -> Iterator[tuple[int, list[bytes | None]]]:
        headers = [_FIELD_HEADERS[str(field.place)] for field in self.fields.values()]
        for record in warc_records(request.path, self.format):
            try:
                text = self._text(record, f"{request.path}, record {record.number}")
            except RowError as error:
                _report(request, record.number, error)
                text = b""
            if text is not None:
                yield record.number, [text, *(_field(record, header) for header in headers)]

    def _text(self, record: WarcRecord, where: str) -> bytes | None:
        """Return None for a record that holds no page. A WET's bytes are not checked yet."""
        kind = record.headers.get(b"warc-type", b"").lower()
        content_type = record.headers.get(b"content-type", b"text/plain")
        media_type = web_pages.media_type(content_type)
        is_truncated = b"warc-truncated" in record.headers
        if kind == b"conversion" and media_type == b"text/plain":
            if len(record.content) > limits.MAX_ROW_BYTES:
                raise limits.too_large(where, "Remove the record.")
            if self.encoding == "utf-8" and not is_truncated:
                return record.content
            return web_pages.decoded(record.content, self.encoding, is_truncated).encode()
        page = None
        if kind == b"response":
            identified = record.headers.get(b"warc-identified-payload-type")
            page = web_pages.page_of_response(record.content, identified)
        elif kind in (b"resource", b"conversion") and media_type in web_pages.HTML_TYPES:
            page = web_pages.WebPage(record.content, content_type)
        if page is None:
            return None
        if not web_pages.has_extractor():
            raise InputError(f"{where}: HTML needs the `warc` extra: pip install resiliparse")
        return web_pages.main_text(page, self.encoding, is_truncated).encode()


def _field(record: WarcRecord, header: bytes) -> bytes | None:
    """Return a header's value. WARC 1.0 may put an address in angle brackets, as wget does."""
    value = record.headers.get(header)
    return value[1:-1] if value and value[:1] + value[-1:] == b"<>" else value


def _report(request: ReadRequest, number: int, error: RowError) -> None:
    message = f"{request.path}, record {number}: {error}"
    request.faults.report(request.path, number, RowError(message, error.cause))


def _report_bytes(request: ReadRequest, number: int) -> None:
    _report(request, number, RowError(_NOT_UTF8, Cause.ENCODING))
