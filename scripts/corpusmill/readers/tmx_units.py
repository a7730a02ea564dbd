"""An XML parser's events, turned into the rows of a TMX file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from xml.parsers import expat

from corpusmill.readers import limits
from corpusmill.readers.faults import Cause, RowError
from loaders.errors import InputError

_CODE = {"bpt", "ept", "it", "ph", "ut"}  # these hold the original file's markup, not text
_MAX_VARIANTS = 1000
_MAX_TAG_BYTES = 10_000_000
Row = tuple[int, Sequence[bytes | None]]


def _tag(lang: str) -> str:
    return lang.strip().lower().replace("_", "-")


@dataclass
class Languages:
    known: Sequence[str]
    wanted: Sequence[str]
    meaning: dict[str, str | None] = field(default_factory=dict)  # of each of the file's tags
    supplied: set[str] = field(default_factory=set)

    def learn(self, tag: str) -> None:
        """The most specific of the known languages that covers a tag: `en` covers en-US."""
        covering = [lang for lang in self.known if f"{tag}-".startswith(f"{_tag(lang)}-")]
        self.meaning[tag] = max(covering, key=len, default=None)


class UnitParser:
    def __init__(self, path: Path, languages: Languages, encoding: str | None) -> None:
        self.first_start = 0  # the byte of the first unit
        self.last_end, self.last_line = 0, 1  # the byte and the line of the last unit's end
        self._path, self._languages = path, languages
        self._open: list[str] = []
        self._units: list[tuple[int, list[list[bytes]]]] = []  # line, each language's wordings
        self._variants: list[tuple[str, list[str]]] = []  # of the open unit: tag, pieces of text
        self._line, self._lines_skipped, self._fed = 1, 0, 0
        self._parser = parser = expat.ParserCreate(encoding)
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._entity

    @property
    def position(self) -> int:
        return self._parser.CurrentByteIndex

    def feed(self, chunk: bytes, is_last: bool) -> None:
        self._parser.Parse(chunk, is_last)
        self._fed += len(chunk)
        self._check_size(self._fed)
        # The parser scans an unfinished tag again for each chunk, so a long one would take minutes.
        if self._fed - self.position > _MAX_TAG_BYTES:
            raise self._refusal("a tag or comment is over the limit of 10 MB. Is it left open?")

    def go_on_at(self, line: int, counted: int) -> None:
        """What is fed next is on this line of the file, and on line `counted` of what was fed."""
        self.last_line, self._lines_skipped = line, line - counted

    def take(self) -> Iterator[Row]:
        """A unit may word a language in several ways, and each pairing is a row."""
        units, self._units = self._units, []
        return ((line, row) for line, wordings in units for row in product(*wordings))

    def _current_line(self) -> int:
        return self._parser.CurrentLineNumber + self._lines_skipped

    def _where(self) -> str:
        return f"{self._path}, line {self._current_line()}"

    def fault(self, what: str, cause: Cause = Cause.XML) -> RowError:
        return RowError(f"{self._where()}: {what}", cause)

    def _refusal(self, what: str) -> InputError:
        return InputError(f"{self._where()}: {what}")

    def _check_size(self, position: int) -> None:
        if position - self.last_end > limits.MAX_ROW_BYTES:
            raise limits.too_large(f"{self._path}, line {self._line}", "Split or remove the <tu>.")

    def _entity(self, name: str, *_: object) -> None:
        raise self.fault(f"TMX does not allow the entity &{name};. Write its text in its place.")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(":")[2]
        parent = self._open[-1] if self._open else None
        self._open.append(name)
        if len(self._open) > limits.MAX_DEPTH:
            raise limits.too_deep(self._where())
        if parent is None and name != "tmx":
            raise self._refusal(f"this is <{name}>, not <tmx>. Correct the corpus's `format`.")
        if name == "tu":
            if "tu" in self._open[:-1]:
                raise self.fault("a <tu> starts inside another. Close the first.")
            self._line, self._variants = self._current_line(), []
            self.first_start = self.first_start or self.position
        elif name == "tuv":
            tag = attributes.get("xml:lang") or attributes.get("lang")  # TMX 1.1 has `lang`
            if not tag or parent != "tu":
                raise self.fault("a <tuv> needs an xml:lang, and a <tu> around it.")
            self._variants.append((_tag(tag), []))
            if len(self._variants) > _MAX_VARIANTS:
                raise self._refusal(f"over the limit of {_MAX_VARIANTS} <tuv> in a unit. Split it.")
        elif name == "seg" and (parent != "tuv" or self._variants[-1][1]):
            raise self.fault("each <seg> needs a <tuv> of its own around it.")

    def _text(self, text: str) -> None:
        if "seg" in self._open and _CODE.isdisjoint(self._open):
            self._variants[-1][1].append(text)

    def _end(self, name: str) -> None:
        if self._open.pop() == "tu":
            self._check_size(self.position)
            self.last_end, self.last_line = self.position, self._current_line()
            for tag, _ in self._variants:
                if tag not in self._languages.meaning:
                    self._languages.learn(tag)
            self._units.append(
                (self._line, [self._wordings(lang) for lang in self._languages.wanted])
            )

    def _wordings(self, lang: str) -> list[bytes]:
        found = [
            variant for variant in self._variants if self._languages.meaning[variant[0]] == lang
        ]
        if len(found) > 1:
            found = [variant for variant in found if variant[0] == _tag(lang)] or found
            if len(tags := sorted({tag for tag, _ in found})) > 1:
                raise self._refusal(
                    f"this unit has {' and '.join(tags)}, and {lang} may mean either. "
                    "Name one in `langs`."
                )
        texts = ["".join(pieces).strip().encode() for _, pieces in found]
        if any(texts):
            self._languages.supplied.add(lang)
        return texts or [b""]
