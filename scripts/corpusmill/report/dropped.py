"""`corpusmill dropped`: the record of dropped rows, read a block at a time."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from corpusmill.config.reasons import EXPLANATIONS, in_order
from corpusmill.formatting import counted
from corpusmill.report.summary import dropped_by_reason
from corpusmill.store.record import Record
from loaders.errors import InputError
from loaders.format.columns import Array, python_values
from loaders.format.manifest import Manifest
from loaders.format.rows import MATCH, Dropped
from loaders.format.schema import TARGET, prefixed
from loaders.format.segments import open_dropped

BLOCK = 1 << 20  # rows
MOST_CHARS = 300


@dataclass(frozen=True)
class DroppedChoice:
    reasons: Sequence[str]
    splits: Sequence[str]
    groups: Sequence[int]

    @classmethod
    def of(
        cls,
        manifest: Manifest,
        reasons: Sequence[str] | None = None,
        splits: Sequence[str] | None = None,
        corpora: Sequence[str] | None = None,
    ) -> "DroppedChoice":
        corpora = _chosen("corpus", corpora, list(dict.fromkeys(g.corpus for g in manifest.groups)))
        known = [*EXPLANATIONS, *manifest.reasons[1:], *manifest.row_schema.of_kind("field")]
        return cls(
            _chosen("reason", reasons, in_order(known)),
            _chosen("split", splits, list(manifest.splits)),
            [i for i, group in enumerate(manifest.groups) if group.corpus in corpora],
        )

    def counts(self, manifest: Manifest) -> dict[str, int]:
        """By reason, without the reasons that took no row."""
        accounts = [a for s in self.splits for a in manifest.splits[s] if a.group in self.groups]
        return {why: n for why, n in dropped_by_reason(accounts).items() if why in self.reasons}


@dataclass(frozen=True)
class Side:
    column: str
    lang: str
    file: str
    utf8: Array  # still on the memory map: a row may be a whole book

    @classmethod
    def of(cls, column: str, lang: str, file: str, text: str) -> "Side":
        return cls(column, lang, file, np.frombuffer(text.encode(), np.uint8))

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

    def excerpts(self) -> dict[str, str]:
        """Of the fields that are not null."""
        return {name: _excerpt(str(x)) for name, x in self.fields.items() if x is not None}


def _excerpt(text: str) -> str:
    return text if len(text) <= MOST_CHARS else f"{text[:MOST_CHARS]}…"


def explanation(reason: str) -> str:
    """A reason that is not one of ours is the name of a field or a score."""
    return EXPLANATIONS.get(reason, f"The row's {reason} is null, or fails clean.keep.{reason}.")


def dropped_rows(
    record: Record, selection: DroppedChoice, reason: str, step: int = 1
) -> Iterator[ShownRow]:
    """Every `step`-th selected row that was dropped for `reason`, in input order."""
    code, seen = record.manifest.reasons.index(reason), 0
    for split in selection.splits:
        for dropped in open_dropped(record.folder, record.manifest, split):
            for start in range(0, len(dropped.line), BLOCK):
                found = start + np.flatnonzero(dropped.reason[start : start + BLOCK] == code)
                found = found[np.isin(dropped.group[found], selection.groups)]
                chosen = found[-seen % step :: step]
                yield from (dropped_row(record, split, dropped, row) for row in chosen)
                seen += len(found)


def row_lines(row: ShownRow) -> Iterator[str]:
    yield f"  {_place(row.sides[0].file, row.line)} ({row.corpus}, {row.split})"
    yield from (f"    {side.lang}: {side.excerpt()}" for side in row.sides)
    yield from (f"    {name} = {excerpt}" for name, excerpt in row.excerpts().items())
    if other := row.matched:
        yield f"    matches {_place(other.file, other.line)} ({other.corpus})"


def _place(file: str, line: int) -> str:
    return f"{file}:{line}" if line else file


def as_text(record: Record, selection: DroppedChoice, limit: int) -> Iterator[str]:
    counts = selection.counts(record.manifest)
    yield f"{record.title}: {counted(sum(counts.values()), 'dropped row')}"
    for reason, count in counts.items():
        yield ""
        yield f"{reason}: {counted(count, 'row')}. {explanation(reason)}"
        for row in islice(dropped_rows(record, selection, reason), limit):
            yield from row_lines(row)
        if count > limit > 0:
            yield f"  and {count - limit:,} more, which --limit or --json shows"


def as_json(record: Record, selection: DroppedChoice, limit: int | None) -> Iterator[str]:
    """The lines of one array, a row to a line, so that it streams."""
    pending = "["
    for reason in selection.counts(record.manifest):
        for row in islice(dropped_rows(record, selection, reason), limit):
            fields = {"reason": reason, "split": row.split, "corpus": row.corpus, "line": row.line}
            for side in row.sides:
                fields["target_file" if side.column == TARGET else "file"] = side.file
                fields[prefixed(side.column, "lang")] = side.lang
                fields[side.column] = side.utf8.tobytes().decode()
            if row.matched:
                fields |= {f"{MATCH}{key}": value for key, value in vars(row.matched).items()}
            yield pending if pending == "[" else f"{pending},"
            # JSON has no infinity.
            own = {k: str(v) if v in (math.inf, -math.inf) else v for k, v in row.fields.items()}
            pending = json.dumps(fields | own)
    yield from (pending, "]")


def dropped_row(record: Record, split: str, dropped: Dropped, row: int) -> ShownRow:
    group, file = record.manifest.groups[dropped.group[row]], int(dropped.file[row])
    sides = (
        Side(column, lang, record.origin(group.corpus, file, lang), dropped.text[column][row])
        for column, lang in zip(record.manifest.columns, group.langs, strict=True)
    )
    fields = {name: python_values(own, np.array([row]))[0] for name, own in dropped.fields.items()}
    other = None
    if (matched := dropped.matched) and (line := int(matched.line[row])):
        corpus, lang = record.manifest.match_sources[matched.source[row]]
        other = MatchedRow(corpus, record.origin(corpus, int(matched.file[row]), lang), line)
    return ShownRow(split, group.corpus, int(dropped.line[row]), tuple(sides), fields, other)


def _chosen(kind: str, wanted: Sequence[str] | None, known: list[str]) -> list[str]:
    for name in wanted or ():
        if name not in known:
            raise InputError(f"There is no {kind} {name!r}. Choose from: {', '.join(known)}.")
    return [name for name in known if not wanted or name in wanted]
