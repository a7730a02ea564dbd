"""From a row's id and place to its corpus, file and line.

A large file is read in parts at once, and a part cannot know its first line. This is the one place
that adds up the lines of the parts before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from corpusmill.keys import PartlyRead
from corpusmill.models import Model
from corpusmill.shards.arrow import ArrayFile, NamedColumn
from corpusmill.shards.links import LINE_BITS, ROW_BITS, THIS_SHARD, Matches
from corpusmill.shards.task import Task
from corpusmill.shards.verdicts import LAST_LINE
from loaders.format.columns import Array
from loaders.format.rows import Matched


@dataclass(frozen=True)
class NamedMatches:
    """Some rows of a shard, and what each matches, as the record of dropped rows has it."""

    rows: Array
    matched: Matched

    @classmethod
    def none(cls) -> "NamedMatches":
        empty = np.empty(0, np.int64)
        return cls(empty, Matched(empty, empty, empty))


# The last task of `decide` for a shard turns MATCHES into this, and `filter` passes it on.
NAMED_MATCHES = NamedColumn[NamedMatches]("named_matches", NamedMatches)


def lines_before(earlier_parts: Sequence[str | None]) -> list[int]:
    """Each shard is given by what `clean` made of the one before it, if it continues that file."""
    found = [0]
    for earlier in earlier_parts:
        found.append(found[-1] + LAST_LINE.read(earlier) if earlier else 0)
    return found[1:]


@dataclass(frozen=True)
class ShardStarts(ArrayFile):
    """Each array is int64 [shards]."""

    sources: Array  # positions in the manifest's `match_sources`
    first_files: Array
    lines_before: Array

    def named(self, matches: Matches, shard: int) -> NamedMatches:
        """`shard` is the number of the one that has these rows."""
        matches = matches[matches.rows.argsort()]
        shards = matches.ids >> ROW_BITS
        shards[shards == THIS_SHARD] = shard
        file = self.first_files[shards] + (matches.places >> LINE_BITS)
        line = self.lines_before[shards] + matches.places % 2**LINE_BITS
        return NamedMatches(matches.rows, Matched(self.sources[shards], file, line))


class NumberedShard(Model):
    source: int
    first_file: int
    earlier_part: PartlyRead | None  # as for `lines_before`


class NumberLinesTask(Task):
    shards: tuple[NumberedShard, ...]

    rule = "fit"

    def starts(self) -> ShardStarts:
        return ShardStarts(
            np.array([shard.source for shard in self.shards]),
            np.array([shard.first_file for shard in self.shards]),
            np.array(lines_before([shard.earlier_part for shard in self.shards])),
        )

    def run(self, output: Path, threads: int) -> None:
        self.starts().write(output)
