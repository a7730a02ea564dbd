"""The .bin and .idx pair that fairseq and Megatron share, written a block at a time."""

import struct
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from corpusmill.readers.indexed_ids import MAGIC
from loaders.format.columns import Array, Ragged
from loaders.format.segments import SegmentedRows

BLOCK = 1 << 22  # ids or rows
TYPE_CODES = {np.dtype("<u2"): 8, np.dtype("<i4"): 4}


T = TypeVar("T")


@dataclass(frozen=True)
class Repeatable(Generic[T]):
    """Made anew for each pass, so that a split's segments are never all open."""

    make: Callable[[], Iterator[T]]

    def __iter__(self) -> Iterator[T]:
        return self.make()


def runs_of(
    rows: SegmentedRows, side: str, groups: Container[int] | None = None
) -> Iterable[Ragged]:
    """One side's ids, of all rows or of those of some groups."""

    def runs() -> Iterator[Ragged]:
        for number, group in enumerate(rows.segments.groups.tolist()):
            if groups is None or group in groups:
                columns = rows.segment(number).ids
                if side in columns:  # a segment leaves out an optional column that is empty
                    yield columns[side]

    return Repeatable(runs)


def write_indexed(
    prefix: Path,
    runs: Iterable[Ragged],
    eos: int,
    vocabulary: int,
    *,
    documents: bool,
    bos: int | None = None,
) -> None:
    """The rows of `runs`, each after any `bos` and ended by `eos`.

    A run's offsets need not start from 0. `runs` is gone through several times.
    With `documents` the index is Megatron's, and each row is a document.
    """
    # Both tools widen at this size, and Megatron merges only files of one type.
    dtype = np.dtype("<u2" if vocabulary < 65500 else "<i4")
    with Path(f"{prefix}.bin").open("wb") as file:
        for run in runs:
            for block in _framed(run, bos, eos, dtype):
                file.write(block.data)
    write_index(
        Path(f"{prefix}.idx"),
        Repeatable(lambda: (run.offsets for run in runs)),
        dtype,
        documents=documents,
        added=1 if bos is None else 2,
    )


def write_index(
    path: Path, offsets: Iterable[Array], dtype: np.dtype[Any], *, documents: bool, added: int = 1
) -> None:
    """Each row is `added` ids longer than its offsets say."""
    rows = sum(len(run) - 1 for run in offsets)
    with path.open("wb") as file:
        file.write(MAGIC + struct.pack("<QBQ", 1, TYPE_CODES[dtype], rows))
        if documents:
            file.write(struct.pack("<Q", rows + 1))
        for lengths in _lengths(offsets, added):
            file.write(lengths.astype("<i4").data)
        position = 0
        for lengths in _lengths(offsets, added):
            ends = position + np.cumsum(lengths)
            file.write(((ends - lengths) * dtype.itemsize).astype("<i8").data)
            position = int(ends[-1])
        if documents:
            for start in range(0, rows + 1, BLOCK):
                file.write(np.arange(start, min(start + BLOCK, rows + 1), dtype="<i8").data)


def row_blocks(offsets: Array, most: int) -> Iterator[range]:
    """Consecutive rows: at most `most` of them, with at most `most` ids unless one row has more."""
    start = 0
    while start < len(offsets) - 1:
        window = offsets[start : start + most + 1]
        rows = max(int(np.searchsorted(window, window[0] + most, "right")) - 1, 1)
        yield range(start, start + rows)
        start += rows


def _framed(run: Ragged, bos: int | None, eos: int, dtype: np.dtype[Any]) -> Iterator[Array]:
    for rows in row_blocks(run.offsets, BLOCK):
        offsets = run.offsets[rows.start : rows.stop + 1]
        ids = run.values[offsets[0] : offsets[-1]].astype(dtype)
        edges = offsets - offsets[0]
        if bos is None:
            yield np.insert(ids, edges[1:], eos)
        else:
            yield np.insert(ids, edges.repeat(2)[1:-1], np.tile([bos, eos], len(rows)))


def _lengths(offsets: Iterable[Array], added: int) -> Iterator[Array]:
    """int64 [at most BLOCK]."""
    for run in offsets:
        for start in range(0, len(run) - 1, BLOCK):
            yield np.diff(run[start : start + BLOCK + 1]) + added
