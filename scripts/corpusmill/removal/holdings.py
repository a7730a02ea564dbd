"""Which of a version's segments hold a blocked row, and which of its inputs do."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from corpusmill.cleaning.verdicts import BLOCKED, KEPT
from corpusmill.input_names import file_with
from corpusmill.matching.blocklist import BlockList
from corpusmill.models import TRAIN
from corpusmill.removal.texts import TextRun, VersionText
from corpusmill.report.fates import LineOrigin, RowOrigin, fates
from corpusmill.rules.reasons import follows_tokenizing
from corpusmill.store.record import Record
from loaders.format.columns import Array
from loaders.format.manifest import SPLITS, digest
from loaders.format.metadata import flattened

_BLOCK_KEY = "clean.block"
_GIVEN_TOKENIZERS = "pretrained", "artifact"


@dataclass(frozen=True)
class RawRow:
    """Where a build read a blocked row."""

    name: str  # as people know the file
    line: int
    path: Path | None  # of the file, or of its archive or its copy. None if that has changed


@dataclass
class Holdings:
    rows: int = 0  # whose ids or text the version stores
    segments: set[str] = field(default_factory=set)
    raw: set[RawRow] = field(default_factory=set)
    doubt: str = ""  # why a row may have been missed
    has_taught_vocabulary: bool = False  # whether a row did so, and was then dropped


class BlockedRows:
    """It looks for the rows of one block list, in any number of versions."""

    def __init__(self, path: Path) -> None:
        self.block_list, self._digest = BlockList.read(path), digest(path)
        self._known: dict[str, list[Array]] = {}  # by a run's name, as versions share their inputs

    def holdings(self, record: Record) -> Holdings:
        """A row is judged as a build would judge it, and by its ids only if its text is gone."""
        manifest, text, found = record.manifest, VersionText(record), Holdings()
        runs = chain(*map(text.as_built, range(len(manifest.groups))))
        # A build cannot tell that given ids spell a text which was blocked in another corpus.
        has_ids = any(map(text.was_read_as_ids, range(len(manifest.groups))))
        if has_ids or not self._was_built_with(record):
            runs = chain(runs, text.as_stored(text.not_as_built, with_decoded=True))
        sides = dict(chain.from_iterable(map(self._blocked, runs)))
        stored = set[LineOrigin]()
        for origin, listed in fates(record, sides).items():
            found.raw.add(_raw_row(record, text, origin, sides[origin]))
            for fate in listed:
                if fate.split == TRAIN and follows_tokenizing(fate.reason):
                    found.has_taught_vocabulary = _learns_vocabulary(record)
                # Without the rule, `blocked` can be an older artifact's name for a field.
                is_withheld = fate.reason == BLOCKED and _BLOCK_KEY in record.recipe["resources"]
                if fate.reason == KEPT or (manifest.has_raw_text and not is_withheld):
                    stored.add(origin.line_origin)
                    if fate.segment:
                        found.segments.add(fate.segment)
                    # Any later row of its document may start with it.
                    if text.has_context and fate.reason == KEPT:
                        every = manifest.segments[f"{SPLITS}/{fate.split}"]
                        both = zip(every.files, every.groups, strict=True)
                        found.segments.update(x for x, group in both if group == origin.group)
        found.rows = len(stored)
        is_unsure = any(files and text.is_altered(x) for x, files in text.missing_files.items())
        if is_unsure and not (found.rows or self._was_built_with(record)):
            found.doubt = (
                "its ids do not spell just what was read, and that text is neither in the work "
                "folder nor in an unchanged input. See that `corpusmill search` does not find the "
                "text there, and delete the version if it does"
            )
        return found

    def _was_built_with(self, record: Record) -> bool:
        files = record.recipe["resources"].get(_BLOCK_KEY, {"files": {}})["files"]
        return any(file["blake3"] == self._digest for file in files.values())

    def _blocked(self, run: TextRun) -> Iterator[tuple[RowOrigin, int]]:
        """Yield each blocked row of a run, with a side that is blocked."""
        if (by_side := self._known.get(run.name)) is None:
            kind = {"is_chat": run.is_chat, "is_framed": run.is_framed}
            by_side = [np.flatnonzero(self.block_list.holds(x, **kind)) for x in run.sides]
            if run.name:
                self._known[run.name] = by_side
        for side, rows in enumerate(by_side):
            yield from ((run.origin(row), side) for row in rows)


def _learns_vocabulary(record: Record) -> bool:
    settings = flattened(record.recipe["dataset"])
    return any(
        "extend" in key.split(".") or (key.endswith(".type") and value not in _GIVEN_TOKENIZERS)
        for key, value in settings.items()
        if key.startswith("tokenizer.")
    )


def _raw_row(record: Record, text: VersionText, origin: RowOrigin, side: int) -> RawRow:
    group = record.manifest.groups[origin.group]
    name, path = record.origin(group.corpus, origin.file, group.langs[side]), None
    if files := text.unchanged_input(group.corpus, origin.file):
        member = file_with(files, group.langs[side])
        path = next(path for path in (member, *member.parents) if path.is_file())
    return RawRow(name, origin.line, path)
