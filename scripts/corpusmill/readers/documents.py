"""`format: documents`: a row for each file."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from corpusmill.config.corpora import Documents
from corpusmill.readers import limits
from corpusmill.readers.base import Block
from corpusmill.readers.faults import Cause, Faults, RowError
from corpusmill.readers.signatures import OtherFormatError
from corpusmill.readers.streams import opened
from corpusmill.readers.text import MARK, strings, utf8_chunks


def read(
    corpus: Documents, files: Mapping[str, Path], langs: Sequence[str], faults: Faults
) -> Iterator[Block]:
    path = files["data"]
    try:
        text = _text(path, corpus.encoding, faults)
    except OtherFormatError as error:
        faults.report(path, 1, RowError(str(error), Cause.FORMAT))
        text = b""
    yield Block(np.array([1]), (strings(text, np.array([0, len(text)])),) * len(langs))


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
