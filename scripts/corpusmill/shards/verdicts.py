"""What is known of a shard's rows: the named columns that `clean`, `decide` and `filter` write.

Each of these files has VERDICTS. A rule adds columns of its own, which no other code knows of.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from corpusmill.arrays import positions_in
from corpusmill.cleaning.verdicts import Verdicts
from corpusmill.shards.arrow import NamedColumn, write_columns
from corpusmill.shards.cuts import CutCandidates
from corpusmill.shards.links import THIS_SHARD, Matches, row_ids
from loaders.format.columns import Array

T = TypeVar("T")

# The destination of a line that only other languages' files have, and that so is in no split.
NO_ROW = 255


@dataclass(frozen=True)
class JudgedShard:
    verdicts: Verdicts
    destination: Array  # uint8 [rows]: 0 for the shard's own split, else a holdout split, from 1

    @property
    def stays(self) -> Array:
        """bool [rows]: neither dropped nor held out."""
        return np.asarray(self.verdicts.kept & (self.destination == 0))


@dataclass(frozen=True)
class StayingSize:
    """The rows that are neither dropped nor held out."""

    rows: int
    bytes: tuple[int, ...]  # by side


VERDICTS = NamedColumn[JudgedShard]("verdicts", JudgedShard)
# `clean` and `decide` write these two.
STAYING = NamedColumn[StayingSize]("staying", StayingSize)
MATCHES = NamedColumn[Matches]("matches", Matches)
# Only `clean` writes these.
TEXT_BYTES = NamedColumn[Array]("text_bytes", Array)  # uint32 [sides, rows]
CUT_CANDIDATES = NamedColumn[CutCandidates]("cut_candidates", CutCandidates)
LAST_LINE = NamedColumn[int]("last_line", int)


@dataclass
class OpenShard:
    """A shard while rules decide on it. A row keeps the first reason that it is given."""

    judged: JudgedShard
    matches: Matches = field(default_factory=Matches.joined)
    clean: str = ""  # the output of `clean`, unless this is that task
    _columns: dict[str, Any] = field(default_factory=dict)  # to be written

    @classmethod
    def read(cls, clean: str, latest: str) -> "OpenShard":
        judged = VERDICTS.read(latest)
        copy = JudgedShard(judged.verdicts.copy(), judged.destination.copy())
        return cls(copy, MATCHES.read(latest), clean)

    def get(self, column: NamedColumn[T]) -> T:
        """Return a column that was `put` in this task or in `clean`."""
        found: T = (
            self._columns[column.name] if column.name in self._columns else column.read(self.clean)
        )
        return found

    def put(self, column: NamedColumn[T], value: T) -> None:
        self._columns[column.name] = value

    def discard(self, column: NamedColumn[Any]) -> None:
        """Do not write a column that no later task needs."""
        self._columns.pop(column.name, None)

    def drop_matches(self, reason: str, matches: Matches) -> None:
        """Drop those of these rows that are still in, and note what each matches.

        A row that matched one of them for the same reason now matches what that one does. So a
        link leads to the first of all copies, wherever the shards end.
        """
        new = matches[self.judged.stays[matches.rows]]
        new = new[new.rows.argsort()]
        old, is_alike = self.matches, self.judged.verdicts.dropped_as(reason)[self.matches.rows]
        at = positions_in(row_ids(THIS_SHARD, new.rows), old.ids)
        goes_on = is_alike & (at >= 0)
        further = new[at[goes_on]]
        moved = Matches(old.rows[goes_on], further.ids, further.places)
        self.matches = Matches.joined([old[~goes_on], moved, new])
        self.judged.verdicts.drop(reason, new.rows)

    def write(self, path: Path) -> None:
        stays = self.judged.stays
        sizes = (int(side[stays].sum()) for side in self.get(TEXT_BYTES))
        self.put(VERDICTS, self.judged)
        self.put(STAYING, StayingSize(int(stays.sum()), tuple(sizes)))
        self.put(MATCHES, self.matches)
        write_columns(path, self._columns)


def times_in_train(verdicts: Sequence[str]) -> Array:
    """Return int64 [rows]: by how many of the groups that share a column each row is kept."""
    total = VERDICTS.read(verdicts[0]).stays.astype(np.int64)
    for other in verdicts[1:]:
        total += VERDICTS.read(other).stays
    return total
