"""What became of the rows that were read at some places: their split, reason and segment."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from corpusmill.cleaning.verdicts import KEPT
from corpusmill.report.runs import stored_runs
from corpusmill.shards.links import packed_places
from corpusmill.store.record import Record
from loaders.format.columns import Array
from loaders.format.rows import Rows

LineOrigin = tuple[int, int, int]  # a group, a file and a line


class RowOrigin(NamedTuple):
    """Origins sort in the order of reading."""

    group: int
    file: int
    line: int
    repeat: int  # how many earlier rows start on the same line

    @property
    def line_origin(self) -> LineOrigin:
        return self.group, self.file, self.line


@dataclass(frozen=True)
class Fate:
    split: str
    reason: str  # KEPT, or why it was dropped
    segment: str  # the name of its file, if it has one of its own


def keys_by_group(origins: Collection[RowOrigin]) -> dict[int, Array]:
    table = np.array(list(origins), np.int64).reshape(-1, len(RowOrigin._fields))
    keys = packed_places(table[:, 1], table[:, 2])
    return {group: keys[table[:, 0] == group] for group in np.unique(table[:, 0]).tolist()}


def rows_on_lines(
    record: Record, origins: Collection[RowOrigin]
) -> Iterator[tuple[RowOrigin, Fate]]:
    """Yield every row that starts on one of these lines. A kept row's `repeat` is given as 0."""
    manifest, wanted = record.manifest, keys_by_group(origins)
    for run in stored_runs(record) if wanted else ():
        group, stored = manifest.groups.index(run.group), run.stored
        if group not in wanted:
            continue
        for row in run.rows.start + np.flatnonzero(np.isin(run.places, wanted[group])):
            reason, repeat = KEPT, 0
            if not isinstance(stored, Rows):
                reason = manifest.reasons[stored.reason[row]]
                repeat = 0 if stored.repeat is None else int(stored.repeat[row])
            origin = RowOrigin(group, int(stored.file[row]), int(stored.line[row]), repeat)
            yield origin, Fate(run.split, reason, stored.segment_name)


def alone_on_their_lines(record: Record, origins: Collection[RowOrigin]) -> list[RowOrigin]:
    """Return those of these rows whose line starts no other row."""
    rows = Counter(origin.line_origin for origin, _ in rows_on_lines(record, origins))
    return [origin for origin in origins if rows[origin.line_origin] == 1]


def fates(record: Record, origins: Collection[RowOrigin]) -> dict[RowOrigin, list[Fate]]:
    """A row that is not among the dropped ones is one of the kept rows of its line, if any."""
    kept: dict[LineOrigin, list[Fate]] = {}
    dropped: dict[RowOrigin, list[Fate]] = {}
    for origin, fate in rows_on_lines(record, origins):
        if fate.reason == KEPT:
            kept.setdefault(origin.line_origin, []).append(fate)
        else:
            dropped[origin] = [fate]
    return {origin: dropped.get(origin) or kept.get(origin.line_origin, []) for origin in origins}
