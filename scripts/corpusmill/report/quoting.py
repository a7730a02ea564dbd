"""Which text of a row is shown, and where that of a dropped row comes from."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from corpusmill.cleaning.verdicts import BLOCKED, is_by_hook
from corpusmill.report.exclusions import Exclusions
from corpusmill.report.shown import RowPlace, ShownRow, Side
from corpusmill.report.text_sources import InputText, RowText, WorkText
from corpusmill.store.built_in import project_folders
from corpusmill.store.record import Record


class Quoter:
    """It gives an artifact's rows their text, as the hook left it or as the artifact holds it.

    What `is_shared`, as the report is, never has text from before the hook, nor a row that the hook
    or a `not_in` removes.
    """

    def __init__(self, record: Record, *, is_shared: bool = False) -> None:
        self._record, self._is_shared = record, is_shared
        manifest = record.manifest
        self._is_stored = manifest.has_raw_text and not (is_shared and manifest.has_unhooked_text)
        self._textless = {key: f"edit.{key}" for key in manifest.edits}
        self._textless |= dict.fromkeys(filter(is_by_hook, manifest.reasons), "the hook")
        self._exclusions = Exclusions(record)
        self._found: dict[RowPlace, RowText | None] = {}
        self._has_missed = False

    def look_up(self, rows: Iterable[ShownRow]) -> None:
        """Find the text of rows that come in any order, in one pass over the files."""
        if not self._is_stored:
            places = [
                row.place for row in rows if row.reason not in (None, BLOCKED, *self._textless)
            ]
            self._found = {place: self._find(place) for place in sorted(filter(None, places))}
            self._has_missed |= not all(place and self._found[place] for place in places)

    def quoted(self, row: ShownRow) -> ShownRow:
        if row.reason == BLOCKED:
            return self._unquoted(row, "a blocked row is not quoted")
        if row.reason in self._textless and (self._is_shared or not self._is_stored):
            return self._unquoted(row, f"{self._textless[row.reason]} left no text")
        if row.reason and not self._is_stored:
            if not (found := row.place and self._find(row.place)):
                self._has_missed = True
                return self._unquoted(row, "the text is not at hand")
            both = zip(row.sides, found.sides, strict=True)
            sides = tuple(Side.of(x.column, x.lang, x.file, text) for x, text in both)
            row = replace(row, sides=sides, fields=row.fields | found.fields)
        if self._is_shared and (why := self._exclusions.why_unquoted(row)):
            return self._unquoted(row, why)
        return row

    def notes(self) -> Iterator[str]:
        """Yield a sentence if the text of any row so far could not be found."""
        if not self._has_missed:
            return
        where = "neither in the work folder nor in an unchanged input"
        if self._record.manifest.rewrites_text:
            where = "not in the work folder, which alone has it as the hook left it"
        cure = "Build this version again, and it can be shown."
        if self._record.manifest.has_raw_text:
            cure = "`corpusmill dropped` shows it as it was read."
        yield f"The text of some rows that {self._record.title} dropped is {where}. {cure}"

    def _unquoted(self, row: ShownRow, why: str) -> ShownRow:
        sides = tuple(Side.of(x.column, x.lang, x.file, "") for x in row.sides)
        fields = {name: None if isinstance(x, str) else x for name, x in row.fields.items()}
        return replace(row, sides=sides, fields=fields, unquoted=why)

    def _find(self, place: RowPlace) -> RowText | None:
        if place in self._found:
            return self._found[place]
        return next(filter(None, (source.find(place) for source in self._sources)), None)

    @cached_property
    def _sources(self) -> list[WorkText | InputText]:
        record = self._record
        projects = project_folders(record.folder)
        work = [WorkText(record, project.work) for project in projects]
        if record.manifest.rewrites_text:
            return [*work]
        return [*work, *(InputText(record, project.base) for project in projects)]
