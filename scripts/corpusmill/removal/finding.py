"""Every row of a version that holds a text: first by the ids, then by the text as it was read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.cleaning.verdicts import BLOCKED, KEPT
from corpusmill.edits.examples import concealed
from corpusmill.edits.section import edits_of_all_text
from corpusmill.removal.texts import KEPT_ROW, TextRun, VersionText
from corpusmill.report.fates import LineOrigin, RowOrigin, fates
from corpusmill.shards.compared import spoken_text
from corpusmill.store.record import Record, all_accounts
from loaders.format.columns import Array
from loaders.format.segments import open_rows
from loaders.views.search import TextSearch, context
from loaders.views.selection import Ranges
from loaders.views.view import View


@dataclass(frozen=True)
class FoundRow:
    origin: RowOrigin
    split: str
    reason: str  # KEPT, or why it was dropped
    side: int
    char: int
    context: str
    # These two are None unless the row's ids spell the text.
    index: int | None = None
    start: int | None = None


class VersionSearch:
    def __init__(self, record: Record, text: str) -> None:
        self._record, self._text = record, text
        self._edits = edits_of_all_text(record.manifest)
        self.notes: list[str] = []  # on what could not be searched, once `rows` has ended

    def rows(self) -> Iterator[FoundRow]:
        spelt, doubts = set[LineOrigin](), dict[str | None, None]()
        for split in self._splits():
            search = TextSearch(split, self._text)
            doubts[search.doubt] = None
            for hit in search.hits():
                origin = RowOrigin(hit.group, hit.file, hit.line, KEPT_ROW)
                spelt.add(origin.line_origin)
                where = hit.side, hit.char, hit.context, hit.position, hit.start
                yield FoundRow(origin, split.name, KEPT, *where)
        yield from (others := list(self._others(spelt)))
        if not (spelt or others):
            self.notes += filter(None, doubts)

    def _splits(self) -> Iterator[View]:
        """They are views and no `Split`, which would import torch."""
        record, manifest = self._record, self._record.manifest
        by_folder = {manifest.tokenizers[x]: record.tokenizer(x) for x in manifest.columns}
        tokenizers = {side: by_folder[manifest.tokenizers[side]] for side in manifest.columns}
        for name in manifest.splits:
            rows = open_rows(record.folder, manifest, name)
            about = manifest.columns, manifest.groups, tokenizers, manifest.version
            yield View(name, rows, *about, Ranges.of([range(len(rows))]), None)

    def _others(self, spelt: set[LineOrigin]) -> Iterator[FoundRow]:
        """Yield the dropped rows, and the kept ones that lost the text before they were stored."""
        found: dict[RowOrigin, tuple[int, int, str]] = {}
        for run in self._texts():
            for side, texts in enumerate(said(run.sides, is_chat=run.is_chat)):
                for row in np.flatnonzero(_holding(texts, self._text)).tolist():
                    whole = texts[row].as_py()
                    if (origin := run.origin(row)) not in found:
                        lang = self._record.manifest.groups[run.group].langs[side]
                        found[origin] = side, whole.index(self._text), self._context(whole, lang)
        told = set(spelt)
        for origin, listed in sorted(fates(self._record, found).items()):
            if listed:
                fate = listed[0]
                if fate.reason != KEPT or origin.line_origin not in told:
                    side, char, around = found[origin]
                    around = "" if fate.reason == BLOCKED else around
                    yield FoundRow(origin, fate.split, fate.reason, side, char, around)
                if fate.reason == KEPT:
                    told.add(origin.line_origin)

    def _context(self, whole: str, lang: str) -> str:
        """Return the text with what stands around it, or nothing if it is itself concealed."""
        shown = concealed(whole, lang, self._edits)
        char = shown.find(self._text)
        return context(shown, char, len(self._text)) if char >= 0 else ""

    def _texts(self) -> Iterator[TextRun]:
        """Yield the text of each group of which the ids may not show all."""
        manifest, text = self._record.manifest, VersionText(self._record)
        accounts = all_accounts(manifest)
        groups = {
            account.group
            for account in accounts
            if account.dropped or any(account.unknown.values()) or manifest.rewrites_text
        }
        of_ids = set(filter(text.was_read_as_ids, groups))
        if any(account.dropped for account in accounts if account.group in of_ids):
            self.notes.append("The dropped rows of a corpus of ids were not searched.")
        for group in sorted(groups - of_ids):
            yield from text.as_built(group)
        yield from text.as_stored(text.not_as_built, with_decoded=False)
        lost = {x.group for x in accounts if x.dropped and text.missing_files.get(x.group)}
        if lost and not manifest.has_raw_text:
            first, file = manifest.groups[min(lost)], text.missing_files[min(lost)][0]
            name = self._record.origin(first.corpus, file, first.langs[0])
            self.notes.append(
                f"Some dropped rows were not searched: the work folder no longer has them, and "
                f"their input, such as {name}, has changed or is not here. Build again, and search "
                "that version."
            )


def said(sides: list[pa.Array], *, is_chat: bool) -> list[pa.Array]:
    """Return the texts as they are, or of conversations what they say."""
    return [spoken_text(texts) if is_chat else texts for texts in sides]


def _holding(texts: pa.Array, text: str) -> Array:
    """Return bool [rows]."""
    return np.asarray(pc.match_substring(texts, text).fill_null(False))
