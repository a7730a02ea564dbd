"""Naming another row, such as the one that a dropped row is a copy of."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpusmill.arrays import to_numpy
from corpusmill.shards.arrow import ArrayFile
from corpusmill.shards.text import FILE, LINE
from loaders.format.columns import Array
from loaders.format.rows import Matched

_LINE_BITS = 40


def places(read: pa.RecordBatch | pa.Table) -> Array:
    """int64 [rows]: each row's file and line in one number, as its shard counts them."""
    return np.asarray(to_numpy(read[FILE]) << _LINE_BITS | to_numpy(read[LINE]))


@dataclass(frozen=True)
class Matches(ArrayFile):
    """Some rows of a shard, each with the row that it matches. int64 [rows] each."""

    rows: Array
    shards: Array
    places: Array


@dataclass(frozen=True)
class NamedMatches:
    """The same, as the record of dropped rows has it."""

    rows: Array
    matched: Matched

    @classmethod
    def joined(cls, parts: "Sequence[NamedMatches]") -> "NamedMatches":
        arrays = ((own.rows, *vars(own.matched).values()) for own in parts)
        rows, *matched = map(np.concatenate, zip(*arrays, strict=True))
        return cls(rows, Matched(*matched))


@dataclass(frozen=True)
class ShardStarts(ArrayFile):
    """What `number_lines` writes. int64 [shards] each."""

    sources: Array  # positions in the manifest's `match_sources`
    first_files: Array
    lines_before: Array

    def named(self, matches: Matches, chosen: Array) -> NamedMatches:
        """`chosen` is bool, by match."""
        shards, own = matches.shards[chosen], matches.places[chosen]
        file = self.first_files[shards] + (own >> _LINE_BITS)
        line = self.lines_before[shards] + own % 2**_LINE_BITS
        return NamedMatches(matches.rows[chosen], Matched(self.sources[shards], file, line))
