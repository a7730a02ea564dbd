"""What becomes of a shard's rows, judged by their text: what `clean` and `mask` write."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from corpusmill.cleaning.verdicts import Verdicts
from corpusmill.config.base import Model
from corpusmill.keys import Output
from corpusmill.shards.arrow import ArrayFile
from corpusmill.shards.cuts import CutCandidates
from corpusmill.shards.places import NamedMatches
from corpusmill.shards.sorted_table import SortedTable
from loaders.format.columns import Array

# The destination of a line that only other languages' files have, and that so is in no split.
NO_ROW = 255


@dataclass(frozen=True)
class JudgedShard(ArrayFile):
    verdicts: Verdicts
    destination: Array  # uint8 [rows]: 0 for the shard's own split, else a holdout split, from 1
    matches: NamedMatches | None = field(default=None, kw_only=True)

    @property
    def stays(self) -> Array:
        """bool [rows]: neither dropped nor held out."""
        return np.asarray(self.verdicts.kept & (self.destination == 0))


@dataclass(frozen=True)
class MaskedShard(JudgedShard):
    staying_rows: int
    staying_bytes: tuple[int, ...]  # by side

    @classmethod
    def of(cls, shard: JudgedShard, text_bytes: Sequence[Array]) -> "MaskedShard":
        stays = shard.stays
        sizes = tuple(int(side[stays].sum()) for side in text_bytes)
        own = shard.verdicts, shard.destination, int(stays.sum()), sizes
        return MaskedShard(*own, matches=shard.matches)


@dataclass(frozen=True)
class HashedRows(ArrayFile):
    # uint64 [rows] each: a hash of the whole row as read, and one after the hook. They are there
    # only for `holdout`.
    contents: tuple[Array, ...]


@dataclass(frozen=True)
class CleanedShard(MaskedShard, HashedRows):
    text_bytes: tuple[Array, ...]  # by side: uint32 [rows]
    keys: SortedTable | None  # the columns of RowKeys, so that a task can read one range of them
    cut_candidates: CutCandidates
    last_line: int


def lines_before(shards: Iterable[tuple[str, bool]]) -> Iterator[int]:
    """From each shard's output of `clean`, and whether it continues the file of the one before."""
    before, last_line = 0, 0
    for clean, continues in shards:
        before = before + last_line if continues else 0
        last_line = CleanedShard.read(clean).last_line
        yield before


class VerdictFiles(Model):
    """The files that say which of a shard's rows are still in."""

    clean: Output
    mask: Output | None

    @property
    def latest(self) -> str:
        return self.mask or self.clean

    def read(self) -> MaskedShard:
        return MaskedShard.read(self.latest)


def times_in_train(pairs: Sequence[VerdictFiles]) -> Array:
    """int64 [rows]: by how many of the pairs that share a column each row is kept."""
    total = pairs[0].read().stays.astype(np.int64)
    for other in pairs[1:]:
        total += other.read().stays
    return total
