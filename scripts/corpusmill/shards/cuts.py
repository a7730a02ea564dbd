"""Where segments start. A position counts the text as read, from the start of a group's split.

Dropped rows count too, so no verdict moves a cut. Each row has a priority by its hash, and a
segment starts at a row whose priority is the lowest within half a segment on either side. That
depends only on the text nearby, and so a new file moves only its neighbours' cuts.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from corpusmill.arrays import lengths, uniform
from loaders.format.columns import Array

# These decide the versions of artifacts.
_ROW_BYTES = 16  # so that empty rows fill a segment too
_CANDIDATES = 16  # in a segment's worth of text
_LONGEST = 1.5  # times the wanted size: a longer stretch is cut into equal ones


def row_sizes(columns: Sequence[pa.Array]) -> Array:
    """int64 [rows]: how far each row moves the position."""
    return np.asarray(np.sum([lengths(column) for column in columns], 0) + _ROW_BYTES)


@dataclass(frozen=True)
class CutCandidates:
    """A shard's rows of low priority."""

    positions: list[int]  # from the shard's start
    priorities: list[float]
    size: int  # the position of the shard's end

    @classmethod
    def of(cls, sizes: Array, hashes: Array, segment_bytes: int) -> "CutCandidates":
        priorities = uniform(hashes) / sizes
        rows = np.flatnonzero(priorities < _CANDIDATES / segment_bytes)
        starts = sizes.cumsum() - sizes
        return cls(starts[rows].tolist(), priorities[rows].tolist(), int(sizes.sum()))

    @classmethod
    def joined(cls, parts: "Sequence[CutCandidates]") -> "CutCandidates":
        positions, size = list[int](), 0
        for part in parts:
            positions += (size + position for position in part.positions)
            size += part.size
        return cls(positions, [x for part in parts for x in part.priorities], size)

    def cuts(self, segment_bytes: int) -> list[int]:
        """Return the cuts, from 0 to `size`. A row is in the segment in which it starts."""
        radius, found = segment_bytes // 2, [0]
        inner = [x for x in self._lowest(radius) if radius <= x <= self.size - radius]
        for start, stop in pairwise([0, *inner, self.size]):
            parts = math.ceil((stop - start) / (_LONGEST * segment_bytes))
            found += (start + (stop - start) * (n + 1) // parts for n in range(parts))
        return found

    def _lowest(self, radius: int) -> Iterator[int]:
        """Yield the positions of the lowest priority within `radius`. The first of equals wins."""
        beaten, rising = set(), list[tuple[int, float]]()
        for position, priority in zip(self.positions, self.priorities, strict=True):
            while rising and rising[-1][1] > priority:
                if position - (earlier := rising.pop()[0]) <= radius:
                    beaten.add(earlier)
            if rising and position - rising[-1][0] <= radius:
                beaten.add(position)
            rising.append((position, priority))
        return (position for position in self.positions if position not in beaten)
