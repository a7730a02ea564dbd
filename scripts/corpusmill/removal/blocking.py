"""The lines of a block list for the rows that a search has found.

A row gets a line for each form that its text has: as read, as prepared, and as its ids spell it. A
build knows the first two, and `purge` may have only the last.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from corpusmill.cleaning.verdicts import NEAR_DUPLICATE
from corpusmill.matching.blocklist import Fingerprints
from corpusmill.removal.finding import FoundRow, said
from corpusmill.removal.texts import KEPT_ROW, TextRun, VersionText
from corpusmill.report.fates import LineOrigin, RowOrigin, alone_on_their_lines, keys_by_group
from corpusmill.report.runs import stored_runs
from corpusmill.shards.compared import spoken_text
from corpusmill.shards.links import packed_places
from corpusmill.store.record import Record
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.rows import Dropped
from loaders.text.conversation import INSTRUCTORS


class _Form(NamedTuple):
    """One form of one row's text. Each list is by side."""

    repeat: int
    is_as_read: bool
    is_decoded: bool
    is_framed: bool
    texts: list[str]
    holds_text: list[bool]
    lines: list[list[str]]  # of the block list: one, or none for an empty side

    @property
    def has_it_unframed(self) -> bool:
        return any(self.holds_text) and not self.is_framed

    def searched_loosely(self, text: str) -> "_Form":
        return self._replace(holds_text=[_loose(text) in _loose(side) for side in self.texts])


def block_lines(record: Record, text: str, found: Sequence[FoundRow]) -> list[str]:
    """Only the sides that hold the text are blocked, as another may be a common label."""
    sides = {row.origin: row.side for row in found}
    spelt = {row.origin for row in found if row.index is not None}
    copies = dict(_near_copies(record, sides))
    texts, lines = VersionText(record), list[str]()
    forms = _forms(texts, text, copies | sides)
    holders = {x for x, of_line in forms.items() if any(form.has_it_unframed for form in of_line)}
    if texts.has_context and holders:  # the other rows only start with those
        sides = {origin: side for origin, side in sides.items() if origin.line_origin in holders}
        copies = dict(_near_copies(record, sides))
    for origin, side in (copies | sides).items():
        # What an edit or the hook left of a row may be what they leave of many others too.
        of_row = (
            x
            for x in forms[origin.line_origin]
            if x.is_as_read or any(x.holds_text) or origin in spelt
        )
        chosen = list(_chosen(record, origin, side, list(of_row)))
        if origin in sides and all(form.is_framed for form, _ in chosen):
            group = record.manifest.groups[origin.group]
            name = record.origin(group.corpus, origin.file, group.langs[side])
            raise InputError(
                f"{name}, line {origin.line}: a build could not tell this row by its ids, and its "
                "own text is neither in the work folder nor in an unchanged input. Nothing was "
                "blocked. Build again, and search that version."
            )
        lines += (line for form, side in chosen for line in form.lines[side])
    return lines


def _near_copies(record: Record, sides: dict[RowOrigin, int]) -> Iterator[tuple[RowOrigin, int]]:
    """Yield the rows that were dropped as near copies of these, and would take their places."""
    manifest = record.manifest
    by_source: dict[tuple[int, int, int], int] = {}
    if NEAR_DUPLICATE not in manifest.reasons:
        return
    # A match names only a line, so it is followed only where that line has one row.
    for origin in alone_on_their_lines(record, sides):
        group = manifest.groups[origin.group]
        source = manifest.match_sources.index((group.corpus, group.langs[0]))
        by_source[source, origin.file, origin.line] = sides[origin]
    code, lines = manifest.reasons.index(NEAR_DUPLICATE), [line for _, _, line in by_source]
    for run in stored_runs(record):
        if isinstance(dropped := run.stored, Dropped) and (matched := dropped.matched):
            is_near = (run.part_of(dropped.reason) == code) & np.isin(
                run.part_of(matched.line), lines
            )
            for row in run.rows.start + np.flatnonzero(is_near):
                first = int(matched.source[row]), int(matched.file[row]), int(matched.line[row])
                if first in by_source:
                    place = [int(x[row]) for x in (dropped.group, dropped.file, dropped.line)]
                    repeat = 0 if dropped.repeat is None else int(dropped.repeat[row])
                    yield RowOrigin._make([*place, repeat]), by_source[first]


def _forms(
    texts: VersionText, text: str, origins: dict[RowOrigin, int]
) -> dict[LineOrigin, list[_Form]]:
    """Return all forms of the rows that start on these lines, by group, file and line."""
    wanted = keys_by_group(origins)

    def is_wanted(group: int, files: Array, lines: Array) -> Array:
        return np.isin(packed_places(files, lines), wanted.get(group, []))

    runs = chain(*map(texts.as_built, wanted), texts.as_stored(is_wanted, with_decoded=True))
    forms: dict[LineOrigin, list[_Form]] = defaultdict(list)
    for run in runs:
        for row in np.flatnonzero(is_wanted(run.group, run.files, run.lines)).tolist():
            forms[run.origin(row).line_origin].append(_form(run, row, text))
    for line, of_line in forms.items():
        if not any(form.has_it_unframed for form in of_line):
            forms[line] = [form.searched_loosely(text) for form in of_line]
    return forms


def _loose(text: str) -> str:
    """Return it without what a tokenizer may change: case, accents and white space."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    return "".join(x for x in letters if not (x.isspace() or unicodedata.combining(x)))


def _form(run: TextRun, row: int, text: str) -> _Form:
    sides: list[pa.Array] = [texts[row : row + 1] for texts in run.sides]
    texts = [x[0].as_py() or "" for x in said(sides, is_chat=run.is_chat)]
    # A signature leaves out the system prompt. So where only that has the text, it would find the
    # conversations that lack it.
    is_exact = run.is_framed
    if run.is_chat and any(_loose(text) in _loose(side) for side in texts):
        turns = (spoken_text(side, INSTRUCTORS)[0].as_py() or "" for side in sides)
        is_exact |= not any(_loose(text) in _loose(side) for side in turns)
    return _Form(
        repeat=int(run.repeats[row]),
        is_as_read=run.is_as_read,
        is_decoded=run.is_decoded,
        is_framed=run.is_framed,
        texts=texts,
        holds_text=[text in side for side in texts],
        lines=[Fingerprints.of(x, is_chat=run.is_chat, is_framed=is_exact).lines() for x in sides],
    )


def _chosen(
    record: Record, origin: RowOrigin, side: int, forms: list[_Form]
) -> Iterator[tuple[_Form, int]]:
    """Yield the forms that are of this row, each with a side to block."""
    repeats = {form.repeat for form in forms} - {KEPT_ROW}
    if len(repeats) > 1 or sum(form.is_decoded for form in forms) > 1:
        # Several rows start on this line, and only its text tells which a kept one is.
        with_text = {form.repeat for form in forms if any(form.holds_text)} | {origin.repeat}
        forms = [x for x in forms if any(x.holds_text) or x.repeat in with_text - {KEPT_ROW}]
    plain = [form for form in forms if not form.is_framed]
    count = len(record.manifest.columns)
    sides = {number for form in plain for number in range(count) if form.holds_text[number]}
    if not sides and plain and record.manifest.groups[origin.group].template:
        # The text goes across the sides. One is enough, and the longest is least likely a label.
        sides = {int(np.argmax(list(map(len, plain[0].texts))))}
    sides = sides or {side}
    for form in forms:
        yield from ((form, x) for x in sorted(sides | {side} if form.is_framed else sides))
