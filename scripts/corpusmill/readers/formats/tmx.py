"""`format: tmx`: TMX 1.4, streamed. A row is a <tu>, and its line is where that starts."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal
from xml.parsers import expat

from corpusmill.readers import limits
from corpusmill.readers.base import Block
from corpusmill.readers.blocks import gathered
from corpusmill.readers.faults import Cause, Faults, RowError
from corpusmill.readers.format import ReadRequest, SeveralLanguages
from corpusmill.readers.text import xml_chunks, xml_encoding
from corpusmill.readers.tmx_units import Languages, Row, UnitParser
from loaders.errors import InputError

# Comments between units may hold units. Within a faulty unit, `<!--` may be stray text.
_COMMENTS = r"(?:</(?:\w+:)?tu|<(?:\w+:)?body)\s*>(?:\s*<!--.*?(?:-->|\Z))+"
_UNIT_OR_END = re.compile(
    rf"(?P<comments>{_COMMENTS})|<(\w+:)?tu[\s/>]|</(\w+:)?body\s*>", re.ASCII | re.DOTALL
)
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#x?[0-9a-fA-F]+;")
_LINE_END = re.compile(r"\r\n?|\n")
_WIDE = {
    b"\xff\xfe": "utf-16-le",
    b"<\0": "utf-16-le",
    b"\xfe\xff": "utf-16-be",
    b"\0<": "utf-16-be",
}


class Tmx(SeveralLanguages):
    format: Literal["tmx"]
    rows_depend_on_pair = True  # a unit gives each pairing of its wordings

    def read(self, request: ReadRequest) -> Iterator[Block]:
        """Units may share a line, so each row brings its own cause, in a last column."""
        langs, faults = request.langs, request.faults
        for block in gathered(_rows(self, request.path, langs, faults)):
            *texts, cause = block.texts
            causes = (cause,) * len(langs) if faults.are_allowed else ()
            yield Block(block.lines, tuple(texts), causes=causes)


def _rows(corpus: Tmx, path: Path, langs: Sequence[str], faults: Faults) -> Iterator[Row]:
    languages = Languages(corpus.langs, langs)
    document = _Document(path, languages, xml_encoding(corpus.encoding), faults)
    for chunk in xml_chunks(path, corpus.format, corpus.encoding, marking=faults.are_allowed):
        yield from document.feed(chunk)
    yield from document.feed(b"")
    if document.skipped and not languages.meaning:
        return  # every unit is malformed, and `count_malformed` says so
    for lang in langs:
        if lang not in languages.supplied:
            found = ", ".join(sorted(languages.meaning)[:12])
            fault = "no second language" if languages.supplied else "none of the languages"
            raise InputError(
                f"{path} has {fault}: no unit has text in {lang}. "
                f"Its languages are: {found or 'none'}. Correct `langs`, or use another file."
            )


class _Document:
    """No XML parser goes on after an error. A new one gets the file's head, then the next unit."""

    def __init__(
        self, path: Path, languages: Languages, encoding: str | None, faults: Faults
    ) -> None:
        self._path, self._languages, self._encoding = path, languages, encoding
        self._units, self._faults = UnitParser(path, languages, encoding), faults
        self.skipped = 0  # units
        self._codec = ""  # one that shows the markup, and gives the same bytes back
        self._head = b""  # all before the first unit
        self._held, self._held_from = bytearray(), 0  # the parser's bytes since its last unit
        self._error: RowError | None = None  # while the end of its unit is still to come

    def feed(self, chunk: bytes) -> Iterator[Row]:
        self._codec = self._codec or _WIDE.get(chunk[:2], "latin-1")
        self._held += chunk
        is_last = not chunk
        while True:
            if not self._error:
                self._error = self._parsed(chunk, is_last)
                yield from ((line, (*texts, None)) for line, texts in self._units.take())
            if not self._error:
                return
            if not (skipped := self._skip(self._error)):
                if is_last or len(self._held) > limits.MAX_ROW_BYTES:
                    raise InputError(str(self._error))
                return
            yield skipped
            self.skipped += 1
            chunk, self._error = bytes(self._held), None

    def _parsed(self, chunk: bytes, is_last: bool) -> RowError | None:
        units, error = self._units, None
        try:
            units.feed(chunk, is_last)
        except RowError as found:
            error = found
        except InputError:
            raise
        except (expat.ExpatError, ValueError, LookupError) as found:
            error = self._explained(found)
        if not self._head and units.first_start:
            self._head = bytes(self._held[: units.first_start])
        if units.last_end > self._held_from:
            del self._held[: units.last_end - self._held_from]
            self._held_from = units.last_end
        return error

    def _text(self, data: bytes | bytearray) -> str:
        whole = len(data) - len(data) % len("<".encode(self._codec))
        return data[:whole].decode(self._codec, "surrogatepass")

    def _explained(self, error: Exception) -> RowError:
        at, said = self._units.position - self._held_from, str(error).partition(": line")[0]
        there = self._text(self._held[max(at, 0) : at + 24])
        if control := _CONTROL.match(there):
            spelt = control[0] if control[0][0] == "&" else f"U+{ord(control[0]):04X}"
            what = f"XML forbids the control character {spelt}. Remove it."
            return self._units.fault(what, Cause.CONTROL)
        cure = "Mend it (& and < are written &amp; and &lt;)."
        if is_encoding := "encoding" in said or not there[:1].isascii():
            cure = "Set `encoding` if the file misstates its own, or else mend it."
        cause = Cause.ENCODING if is_encoding else Cause.XML
        return self._units.fault(f"not well-formed XML ({said}). {cure}", cause)

    def _skip(self, error: RowError) -> Row | None:
        """Start anew after the faulty unit, and return its row. None, until its end is held."""
        text, units = self._text(self._held), self._units

        def size(end: int) -> int:
            return len(text[:end].encode(self._codec, "surrogatepass"))

        def line(end: int) -> int:
            return units.last_line + len(_LINE_END.findall(text, 0, end))

        tags = (tag for tag in _UNIT_OR_END.finditer(text) if not tag["comments"])
        unit, following = next(tags, None), next(tags, None)
        if not unit or unit[0][1] == "/" or self._held_from + size(unit.start()) >= units.position:
            raise InputError(str(error))  # the fault is not in a unit
        if not self._faults.are_allowed:
            raise error
        if not following:
            return None
        self._head = self._head or bytes(self._held[: size(unit.start())])
        self._units = UnitParser(self._path, self._languages, self._encoding)
        self._units.feed(self._head, False)
        head_lines = len(_LINE_END.findall(self._text(self._head)))
        self._units.go_on_at(line(following.start()), head_lines + 1)
        del self._held[: size(following.start())]
        self._held_from = len(self._head)
        return line(unit.start()), [b""] * len(self._languages.wanted) + [error.cause.encode()]
