"""Bytes to UTF-8, and UTF-8 to arrays of lines, without a Python step for each line."""

import codecs
import re
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import to_strings
from corpusmill.readers import limits
from corpusmill.readers.base import Block
from corpusmill.readers.faults import STRICT, Cause, Faults, RowError
from corpusmill.readers.streams import opened
from loaders.errors import InputError
from loaders.format.columns import Array, Ragged

BOM = "\ufeff"
_FIRST_BYTES = 1 << 16  # a look at a file's first lines reads no more
# Stands for bytes that do not fit the encoding. No valid text holds it.
MARK = "\udc80".encode(errors="surrogatepass")
codecs.register_error("corpusmill.mark", lambda error: ("\udc80", cast(Any, error).end))
_LAST_CHARACTER = re.compile(rb"[\xc0-\xff][\x80-\xbf]*\Z")


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == 10))


def utf8_chunks(
    stream: Readable, name: object, encoding: str, *, marking: bool = False
) -> Iterator[bytes]:
    """A stream as pieces of valid UTF-8, each of whole characters, without the file's BOM.

    With `marking`, wrong bytes are no error, and give MARK.
    """
    line = 1

    def where() -> str:
        return f"{name}, line {line}"

    for chunk in _chunks(stream, encoding, True, where, limits.BLOCK_BYTES, marking):
        line += count_lines(chunk)
        yield chunk


def xml_encoding(encoding: str) -> str | None:
    """Return what to tell the parser of `xml_chunks`. None leaves it to the file's declaration."""
    return None if encoding == "utf-8" else "utf-8"


def xml_chunks(path: Path, format: str, encoding: str, *, marking: bool = False) -> Iterator[bytes]:
    """Yield a file of XML. That states its own encoding, unless the corpus names another."""
    with opened(path, format) as stream:
        if xml_encoding(encoding):
            yield from utf8_chunks(stream, path, encoding, marking=marking)
        else:
            yield from iter(lambda: stream.read(limits.BLOCK_BYTES), b"")


def _chunks(
    stream: Readable,
    encoding: str,
    at_start: bool,
    where: Callable[[], str],
    size: int,
    marking: bool,
) -> Iterator[bytes]:
    """`where` names the line that the caller has come to.

    The text before a wrong byte comes out first, so that a file's first fault is the one reported.
    """
    decoder = codecs.getincrementaldecoder(encoding)("corpusmill.mark" if marking else "strict")
    fresh, fault, step = at_start, None, _FIRST_BYTES
    errors = "surrogatepass" if marking else "strict"
    while True:
        raw = stream.read(min(step, limits.BLOCK_BYTES))
        step = size
        if fresh and encoding != "utf-8" and raw.startswith(codecs.BOM_UTF8):
            raise InputError(
                f"{where()}: the file is marked as UTF-8, but the corpus's `encoding` is "
                f"{encoding}. Remove that key, or give the file a corpus of its own."
            )
        state = decoder.getstate()
        try:
            chunk = _as_it_is(decoder, raw) if raw and encoding == "utf-8" else b""
            chunk = chunk or decoder.decode(raw, final=not raw).encode(errors=errors)
        except UnicodeError as error:
            decoder.setstate(state)
            chunk, fault = _before_fault(decoder, raw, error)
        if fresh and chunk:
            chunk, fresh = chunk.removeprefix(codecs.BOM_UTF8), False
        if chunk:
            yield chunk
        if fault:
            message = (
                f"{where()}: this is not {encoding} text ({fault}). Set the corpus's "
                "`encoding` to the file's own, such as cp1252, latin-1 or utf-16."
            )
            # What even marking cannot read is not the fault of one row.
            raise InputError(message) if marking else RowError(message, Cause.ENCODING)
        if not raw:
            return


def _as_it_is(decoder: codecs.IncrementalDecoder, raw: bytes) -> bytes:
    """Skip decoding what Arrow finds to be UTF-8. Nothing, where the decoder has to look."""
    data = decoder.getstate()[0] + raw
    unfinished = _LAST_CHARACTER.search(data, max(0, len(data) - 3))
    end = unfinished.start() if unfinished else len(data)
    if not end or not is_utf8(strings(data, np.array([0, end]))):
        return b""
    decoder.setstate((data[end:], 0))
    return data[:end]


def is_utf8(texts: pa.Array) -> bool:
    try:
        texts.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _before_fault(
    decoder: codecs.IncrementalDecoder, raw: bytes, error: UnicodeError
) -> tuple[bytes, str]:
    """The UTF-8 of what is good in `raw`, and what is wrong after it."""
    if not isinstance(error, UnicodeDecodeError):
        return b"", str(error)
    # The error's bytes end where `raw` does, but may start in the chunk before it.
    good = max(0, len(raw) - (len(error.object) - error.start))
    decoder.errors = "replace"
    try:
        text = decoder.decode(raw[:good]).encode()
    except UnicodeError:  # UTF-16 without its BOM
        return b"", str(error)
    return text, f"byte 0x{error.object[error.start]:02x}: {error.reason}"


def strings(data: bytes | Array, offsets: Array) -> pa.Array:
    """Valid UTF-8 cut at int64 [rows + 1] offsets, without a copy."""
    return to_strings(Ragged(np.frombuffer(data, np.uint8), offsets))


def split_lines(
    stream: Readable,
    name: Path,
    encoding: str,
    line: int = 1,
    at_start: bool = True,
    size: int | None = None,
    faults: Faults = STRICT,
) -> Iterator[Block]:
    """Every line of a stream as it stands there, with its LF, numbered from `line`.

    A block has the lines that end within `size` bytes, which is `limits.BLOCK_BYTES` by default.
    """
    size = size or limits.BLOCK_BYTES
    held: list[bytes] = []  # the start of a line whose end has not come yet

    def where() -> str:
        return f"{name}, line {line}"

    for chunk in _chunks(stream, encoding, at_start, where, size, faults.are_allowed):
        ends = np.flatnonzero(np.frombuffer(chunk, np.uint8) == 10) + 1  # [lines]
        if faults.are_allowed and MARK in chunk:
            marks = [found.start() for found in re.finditer(MARK, chunk)]
            for after in np.unique(ends.searchsorted(marks, "right")).tolist():
                faults.note(name, line + after, Cause.ENCODING)
            chunk = chunk.replace(MARK, "\ufffd".encode())  # of the same length
        before = sum(map(len, held))
        if before + (ends[0] - 1 if len(ends) else len(chunk)) > limits.MAX_ROW_BYTES:
            raise limits.too_large(where(), "Only LF ends a line: check the file's line endings.")
        held.append(chunk)
        if len(ends):
            data, held = b"".join(held), [chunk[ends[-1] :]]
            lines = strings(data, np.concatenate([[0], ends + before]))
            yield Block(np.arange(line, line + len(lines)), (_without_boms(lines),))
            line += len(lines)
    if last := b"".join(held):
        if at_start and line == 1 and b"\r" in last.strip():
            raise InputError(
                f"{name} has carriage returns but no line feed, and only LF ends a line. "
                "Save it with LF or CRLF line endings, or end it with LF if it is one row."
            )
        yield Block(np.array([line]), (_without_boms(strings(last, np.array([0, len(last)]))),))


def _without_boms(lines: pa.Array) -> pa.Array:
    """Files that were joined with `cat` leave a BOM at the start of each one's first line."""
    return pc.utf8_ltrim(lines, BOM) if pc.any(pc.starts_with(lines, BOM)).as_py() else lines


def file_lines(
    path: Path,
    encoding: str,
    size: int | None = None,
    faults: Faults = STRICT,
    format: str | None = None,
) -> Generator[Block, None, None]:
    with opened(path, format) as stream:
        yield from split_lines(stream, path, encoding, size=size, faults=faults)
