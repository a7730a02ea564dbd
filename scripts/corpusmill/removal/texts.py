"""The text of all of a version's rows, kept or dropped, from wherever it can still be had."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import to_strings
from corpusmill.config.corpora import model_of
from corpusmill.report.fates import RowOrigin
from corpusmill.report.runs import StoredRun, stored_runs
from corpusmill.report.text_sources import InputText, RowsAsBuilt, WorkText
from corpusmill.store.built_in import project_folders
from corpusmill.store.record import Record, all_accounts
from loaders.format.columns import Array, Ragged
from loaders.format.rows import Dropped, Rows
from loaders.text.spellings import spellings

KEPT_ROW = -1  # in place of `repeat`, which an artifact records only for a dropped row

_DECODED_IDS = 1 << 22  # at once


@dataclass(frozen=True)
class TextRun:
    """Some rows of one group, in one of the forms that their text has had."""

    group: int
    files: Array  # [rows]
    lines: Array
    repeats: Array
    sides: list[pa.Array]
    is_chat: bool  # the texts are conversations as JSON
    is_as_read: bool = False
    is_decoded: bool = False
    is_framed: bool = False  # they have a template, a prefix or other rows around them
    name: str = ""  # if there is one, all runs with this name have the same texts

    def origin(self, row: int) -> RowOrigin:
        numbers = (int(x[row]) for x in (self.files, self.lines, self.repeats))
        return RowOrigin(self.group, *numbers)


# Says which rows of a group are wanted, from the group's number and their files and lines.
RowChoice = Callable[[int, Array, Array], Array]


class VersionText:
    def __init__(self, record: Record) -> None:
        self._record = record
        projects = project_folders(record.folder)
        self._work = [WorkText(record, project.work) for project in projects]
        self._inputs = [InputText(record, project.base) for project in projects]
        # These two are by group, and known once `as_built` has gone through it.
        self.missing_files: dict[int, list[int]] = {}  # whose rows it could not give at all
        self._lacks_prepared: set[int] = set()

    def as_built(self, group: int) -> Iterator[TextRun]:
        """Yield the rows as read and as prepared from the work folder, or else from the inputs."""
        self.missing_files[group] = []
        if work := next((work for work in self._work if work.has_group(group)), None):
            for rows in work.scan(group, with_prepared=not self.has_context):
                yield from self._runs(group, rows)
            return
        if self._record.manifest.rewrites_text:
            self._lacks_prepared.add(group)
        corpus = self._record.manifest.groups[group].corpus
        for file in range(len(self._record.recipe["inputs"][corpus])):
            if inputs := next((x for x in self._inputs if x.unchanged(corpus, file)), None):
                for rows in inputs.scan(group, file):
                    yield from self._runs(group, rows)
            else:
                self.missing_files[group].append(file)

    def unchanged_input(self, corpus: str, file: int) -> dict[str, Path] | None:
        """Return an input's files by role, if they still are what the build read."""
        return next(filter(None, (x.unchanged(corpus, file) for x in self._inputs)), None)

    def not_as_built(self, group: int, files: Array, lines: Array) -> Array:
        """The `RowChoice` of the rows whose stored text `as_built` may not have given."""
        if group in self._lacks_prepared or self.was_read_as_ids(group):
            return np.ones(len(files), bool)
        return np.isin(files, self.missing_files.get(group, []))

    def as_stored(self, choice: RowChoice, *, with_decoded: bool) -> Iterator[TextRun]:
        """Yield the text that the artifact has of those rows, and perhaps what their ids spell."""
        manifest = self._record.manifest
        for run in stored_runs(self._record):
            group, stored = manifest.groups.index(run.group), run.stored
            is_chosen = choice(group, run.part_of(stored.file), run.part_of(stored.line))
            if not len(rows := run.rows.start + np.flatnonzero(is_chosen)):
                continue
            if stored.text:
                sides = [to_strings(stored.text[side]).take(rows) for side in manifest.columns]
                is_framed = self.has_context and not manifest.has_raw_text
                origins = _origins(stored, rows)
                is_as_read = manifest.has_raw_text or not (manifest.rewrites_text or is_framed)
                yield TextRun(
                    group, *origins, sides, self._is_chat, is_as_read, is_framed=is_framed
                )
            if with_decoded and isinstance(stored, Rows):
                yield from self._decoded(group, run, rows)

    def was_read_as_ids(self, group: int) -> bool:
        """Tell whether the rows of `as_built` are ids in digits, as a build compares them."""
        corpus = self._record.recipe["corpora"][self._record.manifest.groups[group].corpus]
        return model_of(corpus["format"]).has_ids

    def is_framed(self, group: int) -> bool:
        """Tell whether the ids of a group's rows spell more than the rows' own text."""
        settings = self._record.manifest.groups[group]
        return bool(self._is_chat or self.has_context or settings.template or any(settings.texts))

    def is_altered(self, group: int) -> bool:
        """Tell whether a frame, an edit, the hook or the unknown id may have changed its rows."""
        manifest = self._record.manifest
        accounts = (x for x in all_accounts(manifest) if x.group == group)
        has_unknown = any(any(account.unknown.values()) for account in accounts)
        return self.is_framed(group) or manifest.rewrites_text or has_unknown

    @property
    def has_context(self) -> bool:
        """Whether a row's prepared text and its ids start with those of earlier rows."""
        return bool(self._record.recipe["dataset"].get("context"))

    @cached_property
    def _is_chat(self) -> bool:
        return self._record.manifest.row_schema.is_chat

    def _runs(self, group: int, rows: RowsAsBuilt) -> Iterator[TextRun]:
        start, table = 0, pa.table(list(rows.sides), self._record.manifest.columns)
        for number, batch in enumerate(table.to_batches()):
            span = slice(start, start + len(batch))
            start = span.stop
            origins = rows.files[span], rows.lines[span], rows.repeats[span]
            name = f"{rows.name} {number}"
            yield TextRun(group, *origins, batch.columns, self._is_chat, rows.is_as_read, name=name)

    def _decoded(self, group: int, run: StoredRun, rows: Array) -> Iterator[TextRun]:
        stored = run.stored
        assert isinstance(stored, Rows)
        ends = np.sum([stored.ids[side].lengths(rows) for side in run.tokenizers], 0).cumsum()
        for chosen in np.split(rows, np.flatnonzero(np.diff(ends // _DECODED_IDS)) + 1):
            sides = [
                _spelt(stored.ids[side], chosen, len(tags), spellings(tokenizer))
                for (side, tokenizer), tags in zip(
                    run.tokenizers.items(), run.group.prefixes, strict=True
                )
            ]
            origins, is_framed = _origins(stored, chosen), self.is_framed(group)
            yield TextRun(group, *origins, sides, False, is_decoded=True, is_framed=is_framed)


def _origins(stored: Rows | Dropped, rows: Array) -> tuple[Array, Array, Array]:
    if isinstance(stored, Rows):
        repeats = np.full(len(rows), KEPT_ROW)
    else:
        repeats = np.zeros(len(rows), np.int64) if stored.repeat is None else stored.repeat[rows]
    return stored.file[rows], stored.line[rows], repeats


def _spelt(ids: Ragged, rows: Array, tags: int, spelt: pa.Array) -> pa.Array:
    """Return what those rows decode to, but for some spaces, with no Python for each id."""
    values, starts, lengths = ids.gather(rows)
    sizes = (lengths - tags).clip(0)
    chosen = pa.LargeListViewArray.from_arrays(np.where(sizes, starts + tags, 0), sizes, values)
    pieces = pa.LargeListArray.from_arrays(np.r_[0, sizes.cumsum()], spelt.take(chosen.flatten()))
    joined = pc.binary_join(pieces, pa.scalar(b"", spelt.type)).to_pylist()
    return pa.array([row.decode(errors="replace") for row in joined], pa.large_string())
