"""Columns in the order of the first, of which a task can read one range and trust it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from xxhash import xxh3_64

from loaders.format.columns import Array

_BLOCK = 1024  # rows under one checksum


@dataclass(frozen=True)
class SortedTable:
    columns: tuple[Array, ...]
    checksums: Array  # uint64 [blocks]

    @classmethod
    def of(cls, *columns: Array) -> "SortedTable":
        return cls(columns, _checksums(columns, 0, -(-len(columns[0]) // _BLOCK)))

    def __len__(self) -> int:
        return len(self.columns[0])

    def between(self, low: int, high: int) -> list[Array]:
        """Copies of the rows whose first value is from `low` to `high`, both included."""
        first, value = self.columns[0], self.columns[0].dtype.type
        start, stop = first.searchsorted(value(low)), first.searchsorted(value(high), "right")
        self.check(int(start), int(stop))
        return [column[start:stop].copy() for column in self.columns]

    def find(self, values: Array) -> tuple[Array, list[Array]]:
        """Which of `values` are in the first column, and copies of their rows."""
        at = self.columns[0].searchsorted(values)
        for block in np.unique(at // _BLOCK).tolist():
            self.check(block * _BLOCK, (block + 1) * _BLOCK - 1)
        found = np.flatnonzero(at < len(self))
        found = found[self.columns[0][at[found]] == values[found]]
        return found, [column[at[found]] for column in self.columns]

    def check(self, start: int, stop: int) -> None:
        """Check these rows and one on either side, so that a search has ended where it should."""
        blocks = max(start - 1, 0) // _BLOCK, min(stop // _BLOCK + 1, len(self.checksums))
        if not np.array_equal(_checksums(self.columns, *blocks), self.checksums[slice(*blocks)]):
            raise ValueError("A sorted table does not match its checksums.")


def key_ranges(index: int, count: int, passes: int) -> Iterator[tuple[int, int]]:
    """Yield the lowest and the highest 64-bit key of each pass of one of `count` tasks."""
    steps = range(index * passes, (index + 1) * passes + 1)
    return ((a, b - 1) for a, b in pairwise(2**64 * n // (count * passes) for n in steps))


def _checksums(columns: tuple[Array, ...], first: int, end: int) -> Array:
    found = []
    for block in range(first, end):
        hasher = xxh3_64()
        for column in columns:
            hasher.update(column[block * _BLOCK :][:_BLOCK].data)
        found.append(hasher.intdigest())
    return np.array(found, np.uint64)
