"""`corpusmill dropped`: the record of dropped rows, read a block at a time."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from corpusmill.formatting import counted, json_array_lines
from corpusmill.report.quoting import Quoter
from corpusmill.report.shown import MatchedRow, RowPlace, ShownRow, Side, row_lines
from corpusmill.report.summary import dropped_by_reason
from corpusmill.rules.reasons import EXPLANATIONS, explanation, in_order
from corpusmill.store.record import Record
from loaders.errors import InputError
from loaders.format.columns import python_values
from loaders.format.manifest import Manifest
from loaders.format.rows import MATCH, Dropped
from loaders.format.schema import TARGET, prefixed
from loaders.format.segments import open_dropped

BLOCK = 1 << 20  # rows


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
        """Return the chosen rows' count by reason, without the reasons that took no row."""
        accounts = [a for s in self.splits for a in manifest.splits[s] if a.group in self.groups]
        return {why: n for why, n in dropped_by_reason(accounts).items() if why in self.reasons}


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


def as_text(record: Record, selection: DroppedChoice, limit: int) -> Iterator[str]:
    counts, quoter = selection.counts(record.manifest), Quoter(record)
    yield f"{record.title}: {counted(sum(counts.values()), 'dropped row')}"
    for reason, count in counts.items():
        yield ""
        yield f"{reason}: {counted(count, 'row')}. {explanation(reason)}"
        for row in islice(dropped_rows(record, selection, reason), limit):
            yield from row_lines(quoter.quoted(row))
        if count > limit > 0:
            yield f"  and {count - limit:,} more, which --limit or --json shows"
    for note in quoter.notes():
        yield from ("", note)


def as_json(record: Record, selection: DroppedChoice, limit: int | None) -> Iterator[str]:
    """Yield the lines of one array. The notes go to standard error."""
    quoter = Quoter(record)
    yield from json_array_lines(
        _json_fields(quoter.quoted(row))
        for reason in selection.counts(record.manifest)
        for row in islice(dropped_rows(record, selection, reason), limit)
    )
    for note in quoter.notes():
        print(note, file=sys.stderr)


def _json_fields(row: ShownRow) -> dict[str, Any]:
    fields = {"reason": row.reason, "split": row.split, "corpus": row.corpus, "line": row.line}
    for side in row.sides:
        fields["target_file" if side.column == TARGET else "file"] = side.file
        fields[prefixed(side.column, "lang")] = side.lang
        fields[side.column] = None if row.unquoted else side.text()
    if row.matched:
        fields |= {f"{MATCH}{key}": value for key, value in vars(row.matched).items()}
    for name, value in row.fields.items():
        fields[name] = str(value) if value in (math.inf, -math.inf) else value  # JSON has neither
    return fields


def dropped_row(record: Record, split: str, dropped: Dropped, row: int) -> ShownRow:
    """Return the row with what the artifact holds of it. `Quoter` adds the text that it lacks."""
    manifest = record.manifest
    number, file, line = (int(x[row]) for x in (dropped.group, dropped.file, dropped.line))
    group, no_text = manifest.groups[number], np.empty(0, np.uint8)
    sides = tuple(
        Side(
            column,
            lang,
            record.origin(group.corpus, file, lang),
            dropped.text[column][row] if dropped.text else no_text,
        )
        for column, lang in zip(manifest.columns, group.langs, strict=True)
    )
    fields = dict.fromkeys(manifest.row_schema.of_kind("field"))
    fields |= {name: python_values(x, np.array([row]))[0] for name, x in dropped.fields.items()}
    place = None
    if dropped.repeat is not None:
        place = RowPlace(number, file, line, int(dropped.repeat[row]), split)
    other = None
    if (matched := dropped.matched) and (other_line := int(matched.line[row])):
        corpus, lang = manifest.match_sources[matched.source[row]]
        other = MatchedRow(corpus, record.origin(corpus, int(matched.file[row]), lang), other_line)
    reason = manifest.reasons[dropped.reason[row]]
    return ShownRow(split, group.corpus, line, sides, fields, other, reason, place)


def _chosen(kind: str, wanted: Sequence[str] | None, known: list[str]) -> list[str]:
    for name in wanted or ():
        if name not in known:
            raise InputError(f"There is no {kind} {name!r}. Choose from: {', '.join(known)}.")
    return [name for name in known if not wanted or name in wanted]
