"""`format: documents`: a row for each file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from corpusmill.readers import limits
from corpusmill.readers.base import Block
from corpusmill.readers.faults import Cause, Faults, RowError
from corpusmill.readers.format import OneLanguage, ReadRequest
from corpusmill.readers.signatures import OtherFormatError
from corpusmill.readers.streams import opened
from corpusmill.readers.text import MARK, strings, utf8_chunks


class Documents(OneLanguage):
    format: Literal["documents"]
    takes_folders = True
    white_space = "kept_with_lf"

    def read(self, request: ReadRequest) -> Iterator[Block]:
        path, faults = request.path, request.faults
        try:
            text = _text(path, self.encoding, faults)
        except OtherFormatError as error:
            faults.report(path, 1, RowError(str(error), Cause.FORMAT))
            text = b""
        yield Block(np.array([1]), (strings(text, np.array([0, len(text)])),) * len(request.langs))


def _text(path: Path, encoding: str, faults: Faults) -> bytes:
    chunks, size = [], 0
    with opened(path) as stream:
        for chunk in utf8_chunks(stream, path, encoding, marking=faults.are_allowed):
            chunks.append(chunk)
            size += len(chunk)
            if size > limits.MAX_ROW_BYTES:
                raise limits.too_large(
                    str(path), "A document is one row: split the file, or use `format: lines`."
                )
    text = b"".join(chunks).replace(b"\r\n", b"\n")
    chunks.clear()
    if faults.are_allowed and MARK in text:
        faults.note(path, 1, Cause.ENCODING)
        return b""
    return text
