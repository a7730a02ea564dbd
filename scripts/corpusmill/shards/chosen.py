"""Rows chosen from all shards of train: what `deduplicate` and `hold_out` write."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from corpusmill.shards.arrow import read_table, write_blocks
from corpusmill.shards.verdicts import HashedRows
from loaders.format.columns import Array

ROW_BITS = 40  # a row's address is its shard's number, then this many bits for its own


def addresses(shard: int, rows: Array) -> Array:
    return rows + (shard << ROW_BITS)


def within(ascending: Array, shard: int) -> tuple[slice, Array]:
    """The stretch of these addresses that lies in a shard, and its rows there."""
    stretch = slice(*ascending.searchsorted([shard << ROW_BITS, (shard + 1) << ROW_BITS]))
    return stretch, ascending[stretch] - (shard << ROW_BITS)


@dataclass(frozen=True)
class Duplicates:
    passes: pa.ChunkedArray  # addresses, ascending within each chunk

    @classmethod
    def read(cls, path: str) -> "Duplicates":
        return cls(read_table(path).column(0))

    @staticmethod
    def write(path: Path, passes: Iterable[Array]) -> None:
        write_blocks(path, pa.schema([("address", pa.int64())]), ([pa.array(p)] for p in passes))

    def rows_of(self, shard: int) -> Iterator[Array]:
        return (within(chunk.to_numpy(), shard)[1] for chunk in self.passes.chunks)


@dataclass(frozen=True)
class HeldOutRows(HashedRows):
    addresses: Array  # ascending
    destination: Array  # uint8
