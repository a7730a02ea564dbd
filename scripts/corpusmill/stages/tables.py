"""Write the chosen rows of many shards as one folder of .npy files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.arrays import lengths, to_numpy, to_ragged
from corpusmill.stages.npy import Column
from loaders.rows import PROMPT, Array, Ragged, narrowest, ragged_files


@dataclass(frozen=True)
class RaggedColumn:
    """Text or ids, by row."""

    rows: pa.ChunkedArray
    dtype: np.dtype[Any]  # as stored
    tags: Sequence[int] = ()  # stored before each row that is not null

    def lengths(self, chunk: pa.Array) -> Array:
        return lengths(chunk) + (len(self.tags) * to_numpy(chunk.is_valid()) if self.tags else 0)

    def stored(self, chunk: pa.Array) -> Ragged:
        rows = to_ragged(chunk)
        if not self.tags:
            return rows
        starts = rows.offsets[:-1][to_numpy(chunk.is_valid())]
        at, tags = np.repeat(starts, len(self.tags)), np.tile(self.tags, len(starts))
        values = np.insert(rows.values.astype(self.dtype, copy=False), at, tags)
        return Ragged.from_lengths(values, self.lengths(chunk))


@dataclass(frozen=True)
class Part:
    """One shard's columns, each with a value for every row, and the rows to write."""

    rows: Array  # bool
    flat: Mapping[str, Array]  # by file name, without .npy
    ragged: Mapping[tuple[str, str], RaggedColumn]  # by column and kind


@dataclass(frozen=True)
class _Size:
    rows: int
    largest: dict[str, int]
    values: dict[tuple[str, str], int]
    dtypes: dict[tuple[str, str], np.dtype[Any]]


def write_table(folder: Path, parts: Sequence[Callable[[], Part]], pool: Executor) -> None:
    """A part is opened twice, to measure and to write, so that few are mapped at a time."""
    sizes = list(pool.map(lambda part: _measure(part()), parts))
    first_rows = np.cumsum([0, *(size.rows for size in sizes)]).tolist()
    rows = first_rows[-1]
    folder.mkdir(parents=True)
    flat, ragged = {}, {}
    for name in sizes[0].largest:
        largest = max(size.largest[name] for size in sizes)
        if name != "no_source":
            flat[name] = Column(folder / f"{name}.npy", narrowest(largest), rows)
        elif largest:
            flat[name] = Column(folder / f"{name}.npy", np.dtype(bool), rows)
    for key, dtype in sizes[0].dtypes.items():
        starts = np.cumsum([0, *(size.values[key] for size in sizes)]).tolist()
        if starts[-1] or key[0] != PROMPT:
            values, offsets = (folder / file for file in ragged_files(*key))
            columns = Column(values, dtype, starts[-1]), Column(offsets, np.dtype("<i8"), rows + 1)
            ragged[key] = (*columns, starts)

    def write(number: int) -> None:
        part = parts[number]()
        for name, column in flat.items():
            column.write(first_rows[number], part.flat[name][part.rows])
        for key, (values, offsets, starts) in ragged.items():
            row, position = first_rows[number], starts[number]
            for chunk, chosen in _chunks(part.ragged[key].rows, part.rows):
                block = part.ragged[key].stored(chunk if chosen.all() else chunk.filter(chosen))
                values.write(position, block.values)
                offsets.write(row + 1, block.offsets[1:] + position)
                row, position = row + len(block), position + len(block.values)

    list(pool.map(write, [number for number, size in enumerate(sizes) if size.rows]))


def _measure(part: Part) -> _Size:
    values, dtypes = {}, {}
    for key, column in part.ragged.items():
        chunks = _chunks(column.rows, part.rows)
        values[key] = sum(int(column.lengths(c)[rows].sum()) for c, rows in chunks)
        dtypes[key] = column.dtype
    largest = {name: int(array[part.rows].max(initial=0)) for name, array in part.flat.items()}
    return _Size(int(part.rows.sum()), largest, values, dtypes)


def _chunks(column: pa.ChunkedArray, rows: Array) -> Iterator[tuple[pa.Array, Array]]:
    start = 0
    for chunk in column.chunks:
        if (chosen := rows[start : start + len(chunk)]).any():
            yield chunk, chosen
        start += len(chunk)


def flat(column: pa.ChunkedArray) -> Array:
    return to_numpy(column.combine_chunks())
