"""`format: tmx`: TMX 1.4, streamed. A row is a <tu>, and its line is where that starts."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from xml.parsers import expat

from corpusmill.config.corpora import Tmx
from corpusmill.readers import limits
from corpusmill.readers.base import Block
from corpusmill.readers.blocks import gathered
from corpusmill.readers.streams import opened
from corpusmill.readers.text import utf8_chunks
from loaders.errors import InputError

_CODE = {"bpt", "ept", "it", "ph", "ut"}  # these hold the original file's markup, not text
_MAX_VARIANTS = 1000
_MAX_TAG_BYTES = 10_000_000
_Row = tuple[int, Sequence[bytes]]


def read(corpus: Tmx, files: Mapping[str, Path], langs: Sequence[str]) -> Iterator[Block]:
    return gathered(_rows(corpus, files["data"], langs))


def _rows(corpus: Tmx, path: Path, langs: Sequence[str]) -> Iterator[_Row]:
    own = corpus.encoding == "utf-8"  # XML states its encoding; any other setting overrules that
    units = _Units(path, corpus.langs, langs, None if own else "utf-8")
    with opened(path) as stream:
        plain = iter(lambda: stream.read(limits.BLOCK_BYTES), b"")
        for chunk in plain if own else utf8_chunks(stream, path, corpus.encoding):
            yield from units.feed(chunk)
        yield from units.feed(b"")
    for lang in langs:
        if lang not in units.supplied:
            found = ", ".join(sorted(units.meaning)[:12])
            fault = "no second language" if units.supplied else "none of the languages"
            raise InputError(
                f"{path} has {fault}: no unit has text in {lang}. "
                f"Its languages are: {found or 'none'}. Correct `langs`, or use another file."
            )


def _tag(lang: str) -> str:
    return lang.strip().lower().replace("_", "-")


class _Units:
    """An XML parser's events, turned into rows."""

    def __init__(
        self, path: Path, known: Sequence[str], langs: Sequence[str], encoding: str | None
    ) -> None:
        self.meaning: dict[str, str | None] = {}  # each of the file's tags -> the corpus's language
        self.supplied: set[str] = set()
        self._path, self._known, self._langs = path, known, langs
        self._open: list[str] = []
        self._units: list[tuple[int, list[list[bytes]]]] = []  # line, each language's wordings
        self._variants: list[tuple[str, list[str]]] = []  # of the open unit: tag, pieces of text
        self._line = 1
        self._fed = self._unit_end = 0
        self._parser = parser = expat.ParserCreate(encoding)
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._entity

    def feed(self, chunk: bytes) -> Iterator[_Row]:
        try:
            self._parser.Parse(chunk, not chunk)
        except InputError:
            raise
        except (expat.ExpatError, ValueError, LookupError) as error:
            raise self._fault(
                f"not well-formed XML ({str(error).partition(': line')[0]}). Mend it (& and < "
                "are written &amp; and &lt;), or set `encoding` if the file misstates its own."
            ) from None
        self._fed += len(chunk)
        self._check_size(self._fed)
        # The parser scans an unfinished tag again for each chunk, so a long one would take minutes.
        if self._fed - self._parser.CurrentByteIndex > _MAX_TAG_BYTES:
            raise self._fault("a tag or comment is over the limit of 10 MB. Is it left open?")
        units, self._units = self._units, []
        # A unit may word a language in several ways, and each pairing is a row.
        return ((line, row) for line, wordings in units for row in product(*wordings))

    def _where(self) -> str:
        return f"{self._path}, line {self._parser.CurrentLineNumber}"

    def _fault(self, what: str) -> InputError:
        return InputError(f"{self._where()}: {what}")

    def _check_size(self, position: int) -> None:
        if position - self._unit_end > limits.MAX_ROW_BYTES:
            raise limits.too_large(f"{self._path}, line {self._line}", "Split or remove the <tu>.")

    def _entity(self, name: str, *_: object) -> None:
        raise self._fault(f"TMX does not allow the entity &{name};. Write its text in its place.")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(":")[2]
        parent = self._open[-1] if self._open else None
        self._open.append(name)
        if len(self._open) > limits.MAX_DEPTH:
            raise limits.too_deep(self._where())
        if parent is None and name != "tmx":
            raise self._fault(f"this is <{name}>, not <tmx>. Correct the corpus's `format`.")
        if name == "tu":
            if "tu" in self._open[:-1]:
                raise self._fault("a <tu> starts inside another. Close the first.")
            self._line, self._variants = self._parser.CurrentLineNumber, []
        elif name == "tuv":
            tag = attributes.get("xml:lang") or attributes.get("lang")  # TMX 1.1 has `lang`
            if not tag or parent != "tu":
                raise self._fault("a <tuv> needs an xml:lang, and a <tu> around it.")
            self._variants.append((_tag(tag), []))
            if len(self._variants) > _MAX_VARIANTS:
                raise self._fault(f"over the limit of {_MAX_VARIANTS} <tuv> in a unit. Split it.")
        elif name == "seg" and (parent != "tuv" or self._variants[-1][1]):
            raise self._fault("each <seg> needs a <tuv> of its own around it.")

    def _text(self, text: str) -> None:
        if "seg" in self._open and _CODE.isdisjoint(self._open):
            self._variants[-1][1].append(text)

    def _end(self, name: str) -> None:
        if self._open.pop() == "tu":
            self._check_size(self._parser.CurrentByteIndex)
            self._unit_end = self._parser.CurrentByteIndex
            for tag, _ in self._variants:
                if tag not in self.meaning:
                    self.meaning[tag] = self._language(tag)
            self._units.append((self._line, [self._wordings(lang) for lang in self._langs]))

    def _language(self, tag: str) -> str | None:
        """The most specific of the corpus's languages that covers a tag: `en` covers en-US."""
        covering = [lang for lang in self._known if f"{tag}-".startswith(f"{_tag(lang)}-")]
        return max(covering, key=len, default=None)

    def _wordings(self, lang: str) -> list[bytes]:
        found = [variant for variant in self._variants if self.meaning[variant[0]] == lang]
        if len(found) > 1:
            found = [variant for variant in found if variant[0] == _tag(lang)] or found
            if len(tags := sorted({tag for tag, _ in found})) > 1:
                raise self._fault(
                    f"this unit has {' and '.join(tags)}, and {lang} may mean either. "
                    "Name one in `langs`."
                )
        texts = ["".join(pieces).strip().encode() for _, pieces in found]
        if any(texts):
            self.supplied.add(lang)
        return texts or [b""]
