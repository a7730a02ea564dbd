"""Write the chosen rows of many shards as one folder of .npy files."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from corpusmill.shards.table import ShardColumn, ShardTable
from corpusmill.store.npy import NpyFile
from loaders.format.columns import Array, narrowest
from loaders.format.schema import ColumnSpec


@dataclass(frozen=True)
class _ColumnSize:
    dtype: np.dtype[Any]
    values: int
    nulls: int


@dataclass(frozen=True)
class _TableSize:
    rows: int
    largest: dict[str, int]
    columns: dict[ColumnSpec, _ColumnSize]


class _ColumnFiles:
    """Threads may write different shards at once."""

    def __init__(self, folder: Path, spec: ColumnSpec, sizes: list[_ColumnSize], rows: int) -> None:
        self._starts = np.cumsum([0, *(size.values for size in sizes)]).tolist()
        self._values = NpyFile(folder / spec.values_file, sizes[0].dtype, self._starts[-1])
        self._offsets = self._missing = None
        if spec.is_ragged:
            self._offsets = NpyFile(folder / spec.offsets_file, np.dtype("<i8"), rows + 1)
        if any(size.nulls for size in sizes):
            self._missing = NpyFile(folder / spec.missing_file, np.dtype(bool), rows)

    def write(self, shard: int, row: int, column: ShardColumn, chosen: Array) -> None:
        position = self._starts[shard]
        for block in column.blocks(chosen):
            self._values.write(position, block.values)
            if self._offsets:
                self._offsets.write(row + 1, block.offsets[1:] + position)
            if self._missing and block.missing is not None:
                self._missing.write(row, block.missing)
            row, position = row + len(block), position + len(block.values)


def write_table(folder: Path, shards: Sequence[Callable[[], ShardTable]], pool: Executor) -> None:
    """A shard is opened twice, to measure and to write, so that few are mapped at a time."""
    sizes = list(pool.map(lambda shard: _measure(shard()), shards))
    first_rows = np.cumsum([0, *(size.rows for size in sizes)]).tolist()
    rows = first_rows[-1]
    folder.mkdir(parents=True)
    numbers = {
        name: NpyFile(folder / f"{name}.npy", narrowest(max(s.largest[name] for s in sizes)), rows)
        for name in sizes[0].largest
    }
    columns = {
        spec: _ColumnFiles(folder, spec, [size.columns[spec] for size in sizes], rows)
        for spec in sizes[0].columns
        if not spec.is_optional or any(size.columns[spec].values for size in sizes)
    }

    def write(number: int) -> None:
        shard = shards[number]()
        for name, file in numbers.items():
            file.write(first_rows[number], shard.numbers[name][shard.chosen])
        for column in (column for column in shard.columns if column.spec in columns):
            columns[column.spec].write(number, first_rows[number], column, shard.chosen)

    list(pool.map(write, [number for number, size in enumerate(sizes) if size.rows]))


def _measure(shard: ShardTable) -> _TableSize:
    columns = {}
    for column in shard.columns:
        chunks = list(column.chunks(shard.chosen))
        values = sum(int(column.lengths(chunk)[own].sum()) for chunk, own in chunks)
        nulls = sum(int(column.missing(chunk)[own].sum()) for chunk, own in chunks)
        columns[column.spec] = _ColumnSize(column.dtype, values, nulls)
    largest = {name: int(own[shard.chosen].max(initial=0)) for name, own in shard.numbers.items()}
    return _TableSize(int(shard.chosen.sum()), largest, columns)
