"""A row as a person sees it: in a listing, a preview or the report."""

from collections.abc import Iterator
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any, NamedTuple

import numpy as np

from corpusmill.formatting import file_and_line
from loaders.format.columns import Array
from loaders.format.schema import CHOSEN, REJECTED

MOST_CHARS = 300
_PROMPT_CHARS = 120  # of a preference's long prompt, at either end


class RowPlace(NamedTuple):
    """Where a dropped row was read. Places sort in the order of reading."""

    group: int
    file: int
    line: int
    repeat: int  # how many earlier rows start on the same line
    split: str


@dataclass(frozen=True)
class Side:
    column: str
    lang: str
    file: str
    utf8: Array  # it may still be on a memory map, as a row may be a whole book

    @classmethod
    def of(cls, column: str, lang: str, file: str, text: str) -> "Side":
        return cls(column, lang, file, np.frombuffer(text.encode(), np.uint8))

    @property
    def label(self) -> str:
        return self.column if self.column in (CHOSEN, REJECTED) else self.lang

    def text(self) -> str:
        return self.utf8.tobytes().decode()

    def excerpt(self) -> str:
        # A character takes at most 4 bytes, and only the one at the cut can be broken.
        return _excerpt(self.utf8[: 4 * MOST_CHARS + 4].tobytes().decode(errors="ignore"))


@dataclass(frozen=True)
class MatchedRow:
    """Where the row is that a dropped one is a copy of, or overlaps with."""

    corpus: str
    file: str
    line: int


@dataclass(frozen=True)
class ShownRow:
    split: str
    corpus: str
    line: int  # 0 where it is not known
    sides: tuple[Side, ...]
    fields: dict[str, Any]
    matched: MatchedRow | None = None
    # A row that an artifact dropped has these two. `Quoter` finds its text by them.
    reason: str | None = None
    place: RowPlace | None = None
    unquoted: str = ""  # why its sides hold no text, if they do not

    def side_excerpts(self) -> list[str]:
        """Return the start of each side, or of a preference the place where its answers part."""
        excerpts = [side.excerpt() for side in self.sides]
        if self.sides[-1].column == REJECTED:
            texts = [side.text() for side in self.sides[-2:]]
            if (shared := len(commonprefix(texts))) > 2 * _PROMPT_CHARS:  # noqa: RUF071
                rests = (_excerpt(text[shared - _PROMPT_CHARS :]) for text in texts)
                excerpts[-2:] = (f"{texts[0][:_PROMPT_CHARS]}…{rest}" for rest in rests)
        return excerpts

    def excerpts(self) -> dict[str, str]:
        """Return the start of each field that is not null."""
        return {name: _excerpt(str(x)) for name, x in self.fields.items() if x is not None}


def row_lines(row: ShownRow) -> Iterator[str]:
    yield f"  {file_and_line(row.sides[0].file, row.line)} ({row.corpus}, {row.split})"
    if row.unquoted:
        yield f"    ({row.unquoted})"
    else:
        for side, excerpt in zip(row.sides, row.side_excerpts(), strict=True):
            yield f"    {side.label}: {excerpt}"
    yield from (f"    {name} = {excerpt}" for name, excerpt in row.excerpts().items())
    if other := row.matched:
        yield f"    matches {file_and_line(other.file, other.line)} ({other.corpus})"


def _excerpt(text: str) -> str:
    return text if len(text) <= MOST_CHARS else f"{text[:MOST_CHARS]}…"
