"""A split's rows and its dropped rows, as memory-mapped columns. No torch here."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loaders.format.columns import Array, Field, Ragged, Scalars, narrowest
from loaders.format.manifest import DROPPED, SPLITS, Manifest
from loaders.format.schema import ColumnSpec, Kind, Schema


@dataclass(frozen=True)
class Rows:
    """A split's rows in input order: group by group, as the manifest's accounts list them."""

    schema: Schema
    ids: dict[str, Ragged]  # those of the schema that are stored; no BOS or EOS
    text: dict[str, Ragged]  # by side, UTF-8 as read; empty where text is not kept
    fields: dict[str, Field]
    file: Array  # [rows] the file's number within its corpus, from 0
    line: Array  # [rows] from 1
    classes: Array  # int64 [classes, 2 + sides]: group, each side's length, rows; sorted
    order: Array  # [rows] the rows of class 0 ascending, then those of class 1, ...

    def __len__(self) -> int:
        return len(self.line)


@dataclass(frozen=True)
class Dropped:
    """A split's dropped rows, in input order."""

    text: dict[str, Ragged]  # by side, UTF-8 as read
    fields: dict[str, Field]
    group: Array
    file: Array
    line: Array
    reason: Array  # positions in Manifest.reasons


def classify(groups: Array, lengths: Sequence[Array]) -> tuple[Array, Array]:
    """Rows.classes and Rows.order, from each row's group and its length on each side."""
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
    arrays = (folder.array(f"{name}.npy") for name in ("file", "line", "classes", "order"))
    columns = folder.ragged("ids"), folder.ragged("text"), folder.fields()
    return Rows(manifest.row_schema, *columns, *arrays)


def open_dropped(artifact: Path, manifest: Manifest, split: str) -> Dropped | None:
    """None if the split lost no row."""
    folder = _Folder(artifact, manifest, f"{DROPPED}/{split}")
    if not folder.has("line.npy"):
        return None
    arrays = (folder.array(f"{name}.npy") for name in ("group", "file", "line", "reason"))
    return Dropped(folder.ragged("text"), folder.fields(), *arrays)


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

    def ragged(self, kind: Kind) -> dict[str, Ragged]:
        specs = self.manifest.row_schema.of_kind(kind).values()
        return {spec.name: self._ragged(spec) for spec in specs if self.has(spec.values_file)}

    def fields(self) -> dict[str, Field]:
        return {
            name: self._ragged(spec)
            if spec.is_ragged
            else Scalars(self.array(spec.values_file), self._missing(spec))
            for name, spec in self.manifest.row_schema.of_kind("field").items()
        }

    def _ragged(self, spec: ColumnSpec) -> Ragged:
        values, offsets = self.array(spec.values_file), self.array(spec.offsets_file)
        return Ragged(values, offsets, self._missing(spec))

    def _missing(self, spec: ColumnSpec) -> Array | None:
        is_stored = spec.is_nullable and self.has(spec.missing_file)
        return self.array(spec.missing_file) if is_stored else None
