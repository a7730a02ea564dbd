"""What became of the rows that were read at some places: their split, reason and segment."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from corpusmill.cleaning.verdicts import KEPT
from corpusmill.report.runs import stored_runs
from corpusmill.shards.links import LINE_BITS
from corpusmill.store.record import Record
from loaders.format.columns import Array
from loaders.format.rows import Rows


class RowOrigin(NamedTuple):
    """Origins sort in the order of reading."""

    group: int
    file: int
    line: int
    repeat: int  # how many earlier rows start on the same line


@dataclass(frozen=True)
class Fate:
    split: str
    reason: str  # KEPT, or why it was dropped
    segment: str  # the name of its file, if it has one of its own


def line_keys(files: Array, lines: Array) -> Array:
    """Return int64 [rows], which is equal for the rows of a corpus that start on one line."""
    return np.asarray(files.astype(np.int64) << LINE_BITS | lines.astype(np.int64))


def keys_by_group(origins: Collection[RowOrigin]) -> dict[int, Array]:
    table = np.array(list(origins), np.int64).reshape(-1, len(RowOrigin._fields))
    keys = line_keys(table[:, 1], table[:, 2])
    return {group: keys[table[:, 0] == group] for group in np.unique(table[:, 0]).tolist()}


def rows_on_lines(
    record: Record, origins: Collection[RowOrigin]
) -> Iterator[tuple[RowOrigin, Fate]]:
    """Yield every row that starts on one of these lines. A kept row's `repeat` is given as 0."""
    manifest, wanted = record.manifest, keys_by_group(origins)
    for segment, run in stored_runs(record, list(manifest.splits) if wanted else []):
        group, stored = manifest.groups.index(run.group), run.stored
        if group not in wanted:
            continue
        keys = line_keys(run.own(stored.file), run.own(stored.line))
        for row in run.rows.start + np.flatnonzero(np.isin(keys, wanted[group])):
            reason, repeat = KEPT, 0
            if not isinstance(stored, Rows):
                reason = manifest.reasons[stored.reason[row]]
                repeat = 0 if stored.repeat is None else int(stored.repeat[row])
            origin = RowOrigin(group, int(stored.file[row]), int(stored.line[row]), repeat)
            yield origin, Fate(run.split, reason, segment)


def fates(record: Record, origins: Collection[RowOrigin]) -> dict[RowOrigin, list[Fate]]:
    """A row that is not among the dropped ones is one of the kept rows of its line, if any."""
    kept: dict[tuple[int, ...], list[Fate]] = {}
    dropped: dict[RowOrigin, list[Fate]] = {}
    for origin, fate in rows_on_lines(record, origins):
        if fate.reason == KEPT:
            kept.setdefault(origin[:3], []).append(fate)
        else:
            dropped[origin] = [fate]
    return {origin: dropped.get(origin) or kept.get(origin[:3], []) for origin in origins}
