"""The values of one column, for all rows of a split. No torch here."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MISSING = -1  # the length of a row that is null, such as a source that the hook left out

# How a field of each type is stored, and what stands in its array where a row is null.
SCALAR_TYPES: dict[str | None, tuple[np.dtype[Any], float]] = {
    "number": (np.dtype("<f8"), np.nan),
    "integer": (np.dtype("<i8"), 0),
}


class Gathered(NamedTuple):
    """Some rows in one array: row i is values[starts[i]:starts[i] + lengths[i]].

    Between the rows, `values` may hold anything.
    """

    values: Array
    starts: Array  # int64 [rows]
    lengths: Array  # int64 [rows]; MISSING for a null


class Column(Protocol):
    """All that a batch builder asks of rows of any length."""

    def lengths(self, rows: Array) -> Array:
        """Return int64 [rows], with MISSING for a null."""

    def gather(
        self, rows: Array, skips: Array | None = None, most: Array | int | None = None
    ) -> Gathered:
        """Return the rows less their first `skips` values. The caller reads `most` of each."""


@dataclass(frozen=True)
class Ragged:
    """Rows of any length, end to end: row i is values[offsets[i]:offsets[i + 1]]."""

    values: Array
    offsets: Array  # int64 [rows + 1]; not from 0 if `values` holds other rows too
    missing: Array | None = None  # bool [rows], if any row is null

    @classmethod
    def from_lengths(cls, values: Array, lengths: Array, missing: Array | None = None) -> "Ragged":
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(values, offsets, missing if missing is not None and missing.any() else None)

    @classmethod
    def from_rows(
        cls, rows: Iterable[Sequence[int] | Array | None], dtype: type[Any] = np.uint32
    ) -> "Ragged":
        arrays: list[Array | None] = [r if r is None else np.asarray(r, dtype) for r in rows]
        lengths = np.array([0 if row is None else len(row) for row in arrays], np.int64)
        values = np.concatenate([np.empty(0, dtype), *(r for r in arrays if r is not None)])
        return cls.from_lengths(values, lengths, np.array([row is None for row in arrays], bool))

    @classmethod
    def from_strings(cls, texts: Iterable[str | None]) -> "Ragged":
        rows = (None if text is None else np.frombuffer(text.encode(), np.uint8) for text in texts)
        return cls.from_rows(rows, np.uint8)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Array:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def string(self, row: int) -> str:
        """Return a row of UTF-8 bytes, as text."""
        return self[row].tobytes().decode()

    def lengths(self, rows: Array) -> Array:
        return self.gather(rows).lengths

    def gather(
        self, rows: Array, skips: Array | None = None, most: Array | int | None = None
    ) -> Gathered:
        """Nothing is copied, as the rows are in one array already."""
        starts = self.offsets.take(rows)
        if skips is not None:
            starts += skips
        lengths = self.offsets[1:].take(rows) - starts
        if self.missing is not None:
            lengths[self.missing.take(rows)] = MISSING
        return Gathered(self.values, starts, lengths)


class ScalarColumn(ABC):
    """A number for each row."""

    @abstractmethod
    def take(self, rows: Array) -> tuple[Array, Array]:
        """Return the rows' values, and whether each is null."""


@dataclass(frozen=True)
class Scalars(ScalarColumn):
    values: Array
    missing: Array | None = None  # bool [rows], if any row is null

    def take(self, rows: Array) -> tuple[Array, Array]:
        missing = np.zeros(len(rows), bool) if self.missing is None else self.missing.take(rows)
        return self.values.take(rows), missing


Field = Column | ScalarColumn


def one_row(column: Column, row: int) -> Array | None:
    values, (start,), (length,) = column.gather(np.array([row]))
    return None if length == MISSING else values[start : start + length]


def strings(column: Column, rows: Array) -> list[str | None]:
    """Return rows of UTF-8 bytes, as text."""
    values, starts, lengths = column.gather(rows)
    return [
        None if length == MISSING else values[start : start + length].tobytes().decode()
        for start, length in zip(starts.tolist(), lengths.tolist(), strict=True)
    ]


def python_values(field: Field, rows: Array) -> list[Any]:
    if not isinstance(field, ScalarColumn):
        return strings(field, rows)
    values, missing = field.take(rows)
    return [None if null else value for value, null in zip(values.tolist(), missing, strict=True)]


def narrowest(largest: int) -> np.dtype[Any]:
    """Return the stored type of integers from 0 to `largest`."""
    return np.dtype("<u2" if largest < 2**16 else "<u4" if largest < 2**32 else "<i8")
