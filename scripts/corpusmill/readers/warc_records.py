"""The records of a WARC file.

FastWARC takes a file that is cut short for a whole one, so the records are framed here.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, cast

from corpusmill.readers import limits
from corpusmill.readers.streams import opened
from loaders.errors import InputError

_VERSION = re.compile(rb"(?:\xef\xbb\xbf)?WARC/\d\.\d+\r?\n")
_MAX_HEADER_BYTES = 1_000_000
_BUFFER_BYTES = 1 << 20


@dataclass(frozen=True)
class WarcRecord:
    number: int  # among all of the file's records, from 1
    headers: dict[bytes, bytes]  # by their names in lower case
    content: bytes  # at most one byte more than the limit for a row


def warc_records(path: Path, format: str) -> Iterator[WarcRecord]:
    with opened(path, format) as plain:
        stream = io.BufferedReader(cast(Any, plain), _BUFFER_BYTES)
        is_record = _passes_version(stream, path, 0)
        for number in count(1):
            if not is_record:
                return
            headers = _headers(stream, path, number)
            content = _content(stream, headers.get(b"content-length", b""), path, number)
            # What follows a record proves its length right, so it is read before the record leaves.
            is_record = _passes_version(stream, path, number)
            yield WarcRecord(number, headers, content)


def _passes_version(stream: io.BufferedReader, path: Path, previous: int) -> bool:
    """Read up to the next record's first header. Return False at the end of the file."""
    while (line := stream.readline(100)).isspace():
        pass
    if not line or _VERSION.fullmatch(line):
        return bool(line)
    if not previous:
        raise InputError(
            f"{path} starts with {line[:20]!r}, and a WARC or WET file with WARC/1.0 or the like. "
            "Correct the corpus's `format`."
        )
    raise InputError(
        f"{path}, record {previous}: {line[:20]!r} follows it, where a record should start. Its "
        "Content-Length is wrong, as after an edit or a change of line endings, or the file is cut "
        "short. Fetch it again."
    )


def _headers(stream: io.BufferedReader, path: Path, number: int) -> dict[bytes, bytes]:
    headers, name, room = dict[bytes, bytes](), b"", _MAX_HEADER_BYTES
    while (line := stream.readline(room)) not in (b"\r\n", b"\n"):
        if not line:
            fault = "the file is cut short" if room else "its header is over the limit of 1 MB"
            raise InputError(f"{path}, record {number}: {fault}. Fetch the file again.")
        room -= len(line)
        if name and line[0] in b" \t":  # a value may go on in the next line
            headers[name] = (headers[name] + b" " + line.strip()).strip()
        else:
            name, _, value = line.partition(b":")
            name = name.lower()
            headers[name] = value.strip()
    return headers


def _content(stream: io.BufferedReader, length: bytes, path: Path, number: int) -> bytes:
    if not (length.isdigit() and len(length) < 19):
        raise InputError(
            f"{path}, record {number}: it has no Content-Length. Fetch the file again."
        )
    content = stream.read(min(int(length), limits.MAX_ROW_BYTES + 1))
    left = int(length) - len(content)
    while left and (passed := stream.read(min(left, _BUFFER_BYTES))):
        left -= len(passed)
    if left:
        raise InputError(f"{path}, record {number}: the file is cut short. Fetch the file again.")
    return content
