"""`format: json`: one array of objects, read as a stream. A row's line is its number in it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from corpusmill.config.corpora import Json
from corpusmill.readers import limits
from corpusmill.readers.base import Block
from corpusmill.readers.blocks import gathered
from corpusmill.readers.faults import Cause, Faults, RowError
from corpusmill.readers.json_record import Wanted, record_texts
from corpusmill.readers.streams import opened
from corpusmill.readers.text import MARK, utf8_chunks
from loaders.errors import InputError

_SPACE = re.compile(r"[ \t\r\n]*")
_ONE_ARRAY = "`format: json` reads one array of objects. For an object on each line, use jsonl."
_UNFINISHED = 16  # a fault this near the end of what is read may be a word that was cut
_skip = json.JSONDecoder(strict=False, parse_int=len, parse_float=len).raw_decode


def read(
    corpus: Json, files: Mapping[str, Path], langs: Sequence[str], faults: Faults
) -> Iterator[Block]:
    path, wanted = files["data"], Wanted.of(corpus, langs)
    empty: list[bytes | None] = [b""] * (len(wanted.texts) + len(wanted.fields))

    def row(number: int, line: int, text: str) -> list[bytes | None]:
        if faults.are_allowed and MARK.decode(errors="surrogatepass") in text:
            faults.note(path, number, Cause.ENCODING)
        try:
            return record_texts(text, wanted, f"{path}, line {line}, record {number}")
        except RowError as error:
            faults.report(path, number, error)
            return empty

    with opened(path) as stream:
        chunks = utf8_chunks(stream, path, corpus.encoding, marking=faults.are_allowed)
        records = enumerate(_Array(chunks, path).records(), 1)
        yield from gathered((number, row(number, *record)) for number, record in records)


class _Array:
    def __init__(self, chunks: Iterator[bytes], path: Path) -> None:
        self._chunks, self._path = chunks, path
        self._text, self._at, self._line = "", 0, 1

    def records(self) -> Iterator[tuple[int, str]]:
        """Each with the line on which it starts."""
        self._take("[")
        if self._next() != "]":
            yield self._record()
            while self._next() != "]":
                self._take(",")
                yield self._record()
        self._take("]")
        if self._next():
            self._refuse(f"{self._text[self._at :][:20]!r} follows the array")

    def _more(self) -> bool:
        """Read at least as much again as is held, so that a long record is parsed few times."""
        parts, size = [self._text[self._at :]], 0
        if len(parts[0]) > limits.MAX_ROW_BYTES:
            raise limits.too_large(f"{self._path}, line {self._line}", "Split the record.")
        while size <= len(parts[0]) and (chunk := next(self._chunks, b"")):
            parts.append(chunk.decode(errors="surrogatepass"))
            size += len(parts[-1])
        if size:
            self._text, self._at = "".join(parts), 0
        return size > 0

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _next(self) -> str:
        """The next character but for white space, or nothing at the file's end."""
        while True:
            self._move(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def _expect(self, sign: str) -> None:
        if not (found := self._next()):
            self._refuse("the file ends here", "If it is cut short, fetch it again.")
        if found != sign:
            self._refuse(f"{self._text[self._at :][:20]!r} stands where {sign!r} should")

    def _take(self, sign: str) -> None:
        self._expect(sign)
        self._at += 1

    def _record(self) -> tuple[int, str]:
        self._expect("{")
        while True:
            try:
                end = _skip(self._text, self._at)[1]
            except RecursionError:
                raise limits.too_deep(f"{self._path}, line {self._line}") from None
            except json.JSONDecodeError as error:
                is_cut = error.pos > len(self._text) - _UNFINISHED or "Unterminated" in error.msg
                if is_cut and self._more():
                    continue
                self._move(error.pos)
                cure = "If the file is cut short, fetch it again." if is_cut else "Correct it."
                self._refuse(
                    f"not valid JSON at {self._text[self._at :][:20]!r} ({error.msg})", cure
                )
            record = self._line, self._text[self._at : end]
            self._move(end)
            return record

    def _refuse(self, fault: str, cure: str = _ONE_ARRAY) -> NoReturn:
        raise InputError(f"{self._path}, line {self._line}: {fault}. {cure}") from None
