"""What `tsv` and `csv` share: finding the columns, and telling a row that does not fit them."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

from pydantic import StrictBool, model_validator

from corpusmill.config.corpora import REJECTED_COLUMN, ByName, Column
from corpusmill.formatting import counted
from corpusmill.readers.base import Block
from corpusmill.readers.faults import Cause, RowError
from corpusmill.readers.fields import null_if_empty
from corpusmill.readers.format import Format
from corpusmill.readers.table_headers import crosses_languages, spells_languages
from loaders.errors import InputError

HEADER_LINES = 20  # titles and notes may stand above a header
MAX_CELLS = 10_000


class TableFormat(Format):
    columns: ByName[Column]
    rejected: Column | None = None  # a second target
    header: StrictBool | None = None  # by default, there is one if the columns are named
    field_places = "a column"
    parses_markup = False
    has_cells = True

    @property
    def languages(self) -> tuple[str, ...]:
        return tuple(self.columns)

    @property
    def has_rejected(self) -> bool:
        return self.rejected is not None

    @property
    def has_header(self) -> bool:
        is_named = any(isinstance(place, str) for place in self.places(self.text_columns))
        return bool(self.header) or is_named

    def places(self, langs: Sequence[str]) -> list[int | str]:
        """Return the columns of these languages, and then those of the fields."""
        named = self.columns | ({} if self.rejected is None else {REJECTED_COLUMN: self.rejected})
        return [*(named[x] for x in langs), *(x.place for x in self.fields.values())]

    @model_validator(mode="after")
    def _names_have_a_header(self) -> Self:
        if self.header is False and any(isinstance(c, str) for c in self.places(self.text_columns)):
            raise ValueError(
                "with `header: false`, give `columns` and `fields` as positions from 0"
            )
        return self


@dataclass(frozen=True)
class TableShape:
    """A table's shape, as its first row gives it."""

    line: int  # of the header, or else of the first row with text
    header: bool
    positions: tuple[int, ...]  # of the languages asked for, then of the fields
    texts: int  # how many of those are languages
    cells: int  # no row has text past this many
    least: int  # and none has fewer than this many

    def misfit(self, path: Path, line: int, cells: int, cure: str) -> RowError:
        first = "the header" if self.header else f"line {self.line}"
        return RowError(
            f"{path}, line {line}: {counted(cells, 'cell')}, but {first} has {self.cells}. {cure}",
            Cause.CELLS,
        )

    def finished(self, block: Block) -> Block:
        """Return the block without its marks of blank rows. A field's empty cell becomes null."""
        texts, fields = block.texts[1 : 1 + self.texts], block.texts[1 + self.texts :]
        return Block(block.lines, (*texts, *map(null_if_empty, fields)))


def filled(cells: Sequence[str]) -> int:
    """The number of cells up to the last one that has text."""
    count = len(cells)
    while count and not cells[count - 1].strip():
        count -= 1
    return count


def too_wide(path: Path, line: int) -> InputError:
    return InputError(
        f"{path}, line {line}: over the limit of {MAX_CELLS:,} cells in a row. "
        "Check the file's line endings and its `format`."
    )


def find_layout(
    corpus: TableFormat,
    langs: Sequence[str],
    rows: Iterator[tuple[int, list[str]]],
    path: Path,
    hint: str,
) -> TableShape | None:
    """Read (line, cells) up to the header, or the first row with text. None for an empty file."""
    columns = corpus.places(langs)
    names = [column for column in columns if isinstance(column, str)]
    header = corpus.has_header
    first = None
    for line, cells in rows:
        if not filled(cells):
            continue
        first = first or (line, cells)
        if all(_places(name, cells) for name in names):
            if corpus.header is not False:
                _refuse_crossed_header(corpus, cells, path, line)
            if corpus.header is None and not header:
                _refuse_header(corpus, cells, path, line)
            if header and not names and not all(_texts(corpus, cells).values()):
                _refuse_title(corpus, islice(rows, HEADER_LINES), path, line)
            positions = tuple(_position(column, cells, path, line, hint) for column in columns)
            # Without a header, a shorter row may as well mean that the first has a stray separator.
            least = max(max(positions[: len(langs)]) + 1, 0 if header else filled(cells))
            return TableShape(line, header, positions, len(langs), len(cells), least)
        if line >= first[0] + HEADER_LINES:
            break
    if first is None:
        return None
    line, cells = first
    absent = next(name for name in names if not _places(name, cells))
    if corpus.settles_quotes and _places(f'"{absent}"', cells):
        raise InputError(f"{path}, line {line}: the cells are in quotes. Set `quoted: true`.")
    shown = ", ".join(repr(cell.strip()[:40]) for cell in cells[:12])
    raise InputError(
        f"{path}, line {line}: no column is named {absent!r}; the first row has {shown}. "
        f"Correct `columns` or `fields`, or give positions from 0 if there is no header. {hint}"
    )


def _refuse_crossed_header(
    corpus: TableFormat, cells: Sequence[str], path: Path, line: int
) -> None:
    """Refuse positions that the header contradicts, as each side would be the other language."""
    if crosses_languages(by_lang := _texts(corpus, cells)):
        found = " and ".join(f"{lang} from the column {cell!r}" for lang, cell in by_lang.items())
        raise InputError(
            f"{path}, line {line}: `columns` takes {found}. Give each language its column's name "
            "in place of its position, or set `header: false` if this row is text."
        )


def _refuse_header(corpus: TableFormat, cells: Sequence[str], path: Path, line: int) -> None:
    """Refuse a first row that is as likely to be a header as text."""
    if (by_lang := _texts(corpus, cells)) and spells_languages(by_lang):
        shown = ", ".join(map(repr, by_lang.values()))
        raise InputError(
            f"{path}, line {line}: the first row is {shown}, which looks like a header. Set "
            "`header: true` to skip it, or `header: false` if it is text."
        )


def _refuse_title(
    corpus: TableFormat, rows: Iterator[tuple[int, list[str]]], path: Path, skipped: int
) -> None:
    """Refuse where `header: true` would skip a title, and take the header below it for text."""
    for line, cells in rows:
        if (by_lang := _texts(corpus, cells)) and spells_languages(by_lang):
            raise InputError(
                f"{path}, line {line}: this row looks like the header, but `header: true` skips "
                f"only line {skipped}. Give the columns' names in place of their positions, as in "
                f"`columns: {json.dumps(by_lang, ensure_ascii=False)}`."
            )


def _texts(corpus: TableFormat, cells: Sequence[str]) -> dict[str, str]:
    """Return a row's cells by language, where `columns` has positions."""
    places = {lang: at for lang, at in corpus.columns.items() if isinstance(at, int)}
    return {lang: cells[at].strip() for lang, at in places.items() if at < len(cells)}


def _places(name: str, cells: Sequence[str]) -> list[int]:
    """Where a name stands in a header: as it is spelt, or else in another case or spacing."""
    forms: list[Callable[[str], str]] = [str, lambda text: " ".join(text.casefold().split())]
    for form in forms:
        if found := [at for at, cell in enumerate(cells) if form(cell[:1000]) == form(name)]:
            return found
    return []


def _position(column: int | str, cells: Sequence[str], path: Path, line: int, hint: str) -> int:
    if isinstance(column, int):
        if column >= len(cells):
            raise InputError(
                f"{path}, line {line}: {counted(len(cells), 'cell')}, but the config asks for "
                f"position {column}, counted from 0. {hint}"
            )
        return column
    found = _places(column, cells)
    if len(found) > 1:
        raise InputError(
            f"{path}, line {line}: the columns at {found[0]} and {found[1]} are both named "
            f"{column!r}. Give the position in `columns`, with `header: true`."
        )
    return found[0]
