"""The arrays of a split and of its dropped rows, memory-mapped. No torch here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loaders.manifest import DROPPED, SPLITS, Manifest

Array = NDArray[Any]

PROMPT = "prompt"
NO_SOURCE = -1  # a class's source length where the hook returned None


@dataclass(frozen=True)
class Ragged:
    """Rows of any length, end to end: row i is values[offsets[i]:offsets[i + 1]]."""

    values: Array
    offsets: Array  # int64 [rows + 1], from 0

    @classmethod
    def from_lengths(cls, values: Array, lengths: Array) -> "Ragged":
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(values, offsets)

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[int] | Array]) -> "Ragged":
        arrays = [np.asarray(row, np.uint32) for row in rows]
        lengths = np.array([len(row) for row in arrays], np.int64)
        return cls.from_lengths(np.concatenate([np.empty(0, np.uint32), *arrays]), lengths)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Array:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def string(self, row: int) -> str:
        """A row of UTF-8 bytes, as text."""
        return self[row].tobytes().decode()


@dataclass(frozen=True)
class Rows:
    """A split's rows in input order: group by group, as the manifest's accounts list them."""

    ids: dict[str, Ragged]  # by column, and "prompt" if any row has one; no BOS or EOS
    text: dict[str, Ragged]  # by column, UTF-8 as read; empty where text is not kept
    no_source: Array | None  # bool [rows], if the hook returned any None source
    file: Array  # [rows] the file's number within its corpus, from 0
    line: Array  # [rows] from 1
    classes: Array  # int64 [classes, 2 + columns]: group, each column's length, rows; sorted
    order: Array  # [rows] the rows of class 0 ascending, then those of class 1, ...

    def __len__(self) -> int:
        return len(self.line)


@dataclass(frozen=True)
class Dropped:
    """A split's dropped rows, in input order."""

    text: dict[str, Ragged]  # by column, UTF-8 as read
    group: Array
    file: Array
    line: Array
    reason: Array  # positions in Manifest.reasons


def ragged_files(column: str, kind: str) -> tuple[str, str]:
    """The file names of a column's values and offsets. `kind` is "ids" or "text"."""
    return f"{column}.{kind}.npy", f"{column}.{kind}.offsets.npy"


def narrowest(largest: int) -> np.dtype[Any]:
    """The stored type of integers from 0 to `largest`."""
    return np.dtype("<u2" if largest < 2**16 else "<u4" if largest < 2**32 else "<i8")


def classify(groups: Array, lengths: Sequence[Array]) -> tuple[Array, Array]:
    """Rows.classes and Rows.order, from each row's group and its length in each column."""
    keys = [groups, *lengths]
    # NumPy sorts 16-bit keys by radix, several times faster than wider ones.
    order = np.lexsort([(k + 1).astype(narrowest(int(k.max(initial=0)) + 1)) for k in keys[::-1]])
    ordered = [key[order].astype(np.int64) for key in keys]
    first = np.zeros(len(order), bool)
    first[:1] = True
    for key in ordered:
        first[1:] |= key[1:] != key[:-1]
    starts = np.flatnonzero(first)
    counts = np.diff(starts, append=len(order))
    return np.column_stack([*(key[starts] for key in ordered), counts]), order


def open_rows(artifact: Path, manifest: Manifest, split: str) -> Rows:
    folder = _Folder(artifact, manifest, f"{SPLITS}/{split}")
    return Rows(
        ids=folder.ragged("ids"),
        text=folder.ragged("text"),
        no_source=folder.array("no_source.npy") if folder.has("no_source.npy") else None,
        file=folder.array("file.npy"),
        line=folder.array("line.npy"),
        classes=folder.array("classes.npy"),
        order=folder.array("order.npy"),
    )


def open_dropped(artifact: Path, manifest: Manifest, split: str) -> Dropped | None:
    """None if the split lost no row."""
    folder = _Folder(artifact, manifest, f"{DROPPED}/{split}")
    if not folder.has("line.npy"):
        return None
    arrays = (folder.array(f"{name}.npy") for name in ("group", "file", "line", "reason"))
    return Dropped(folder.ragged("text"), *arrays)


@dataclass(frozen=True)
class _Folder:
    artifact: Path
    manifest: Manifest
    name: str

    def has(self, file: str) -> bool:
        return f"{self.name}/{file}" in self.manifest.files

    def array(self, file: str) -> Array:
        # A plain view of the map: np.memmap's hooks would cost more than a small gather.
        return np.asarray(np.load(self.artifact / self.name / file, "r", allow_pickle=False))

    def ragged(self, kind: str) -> dict[str, Ragged]:
        names = {column: ragged_files(column, kind) for column in (*self.manifest.columns, PROMPT)}
        return {
            column: Ragged(self.array(values), self.array(offsets))
            for column, (values, offsets) in names.items()
            if self.has(values)
        }
