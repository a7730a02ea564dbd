"""The rows of one segment, or of new text in memory, as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np

from loaders.format.columns import Array, Ragged, Scalars, narrowest
from loaders.format.schema import ColumnSpec, Kind, Schema
from loaders.format.segment_file import CLASSES

MATCH = "match_"  # before the name of each array of `Matched`, in a file's name


@dataclass(frozen=True)
class Rows:
    """Rows in input order, and so group by group."""

    schema: Schema
    ids: dict[str, Ragged]  # those of the schema that are stored; no BOS or EOS
    text: dict[str, Ragged]  # by side, UTF-8 as the hook left it, or raw; empty if not kept
    fields: dict[str, Ragged | Scalars]
    file: Array  # [rows] the file's number within its corpus, from 0
    line: Array  # [rows] from 1
    classes: Array  # int64 [classes, 2 + sides]: group, each side's length, rows; sorted
    order: Array  # [rows] the rows of class 0 ascending, then those of class 1, ...
    spans: dict[str, Ragged] = field(default_factory=dict)  # of conversations
    segment_name: str = ""  # of their file, if they have one. Equal names mean equal rows

    def __len__(self) -> int:
        return len(self.line)


@dataclass(frozen=True)
class Matched:
    """For each of some rows, the row that it is a copy of or overlaps with."""

    source: Array  # positions in Manifest.match_sources
    file: Array
    line: Array  # 0 where there is none


@dataclass(frozen=True)
class Dropped:
    """The dropped rows of one segment, in input order."""

    text: dict[str, Ragged]  # by side, UTF-8 as read; empty unless the artifact has raw text
    fields: dict[str, Ragged | Scalars]  # likewise without those of text
    group: Array
    file: Array
    line: Array
    reason: Array  # positions in Manifest.reasons
    matched: Matched | None
    repeat: Array | None  # how many earlier rows start on the same line
    segment_name: str = ""  # as that of `Rows`

    def __len__(self) -> int:
        return len(self.line)


def classify(groups: Array, lengths: Sequence[Array]) -> tuple[Array, Array]:
    """Return Rows.classes and Rows.order, given each row's group and its length on each side."""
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


def merged_classes(tables: Sequence[Array]) -> Array:
    """Return the class table of all their rows."""
    table = np.concatenate(tables)
    table = table[np.lexsort(table[:, -2::-1].T)]
    starts = np.flatnonzero((np.diff(table[:, :-1], axis=0, prepend=-2) != 0).any(axis=1))
    if not len(starts):
        return table
    return np.column_stack([table[starts, :-1], np.add.reduceat(table[:, -1], starts)])


def column_arrays(spec: ColumnSpec, column: Ragged | Scalars) -> dict[str, Array]:
    """Return the arrays that a column is stored as, by name."""
    arrays = {spec.values_file: column.values}
    if spec.is_ragged:
        assert isinstance(column, Ragged)
        arrays[spec.offsets_file] = column.offsets
    if column.missing is not None:
        arrays[spec.missing_file] = column.missing
    return arrays


@dataclass(frozen=True)
class StoredArrays:
    """The arrays of some kept or dropped rows, under the names that they have in a segment."""

    schema: Schema
    arrays: Mapping[str, Array]
    segment_name: str = ""

    @classmethod
    def of(cls, rows: Rows) -> "StoredArrays":
        arrays = {"file.npy": rows.file, "line.npy": rows.line, "order.npy": rows.order}
        by_kind: dict[Kind, Mapping[str, Ragged | Scalars]]
        by_kind = {"ids": rows.ids, "text": rows.text, "field": rows.fields, "spans": rows.spans}
        for spec in rows.schema.columns:
            if (column := by_kind[spec.kind].get(spec.name)) is not None:
                arrays |= column_arrays(spec, column)
        return cls(rows.schema, arrays | {CLASSES: rows.classes})

    def between(self, first: int, end: int) -> "StoredArrays":
        """Return those rows, with nothing copied. The class table is still that of all rows."""
        ragged = [spec for spec in self.schema.columns if spec.is_ragged]
        cuts = {spec.offsets_file: slice(first, end + 1) for spec in ragged}
        cuts |= dict.fromkeys([CLASSES, *(spec.values_file for spec in ragged)], slice(None))
        rows = slice(first, end)
        arrays = {name: array[cuts.get(name, rows)] for name, array in self.arrays.items()}
        return replace(self, arrays=arrays)

    def rows(self) -> Rows:
        arrays = (self.arrays[f"{name}.npy"] for name in ("file", "line", "classes", "order"))
        file, line, classes, order = arrays
        columns = self._ragged("ids"), self._ragged("text"), self._fields()
        spans = self._ragged("spans")
        return Rows(self.schema, *columns, file, line, classes, order, spans, self.segment_name)

    def dropped(self, group: Array) -> Dropped:
        file, line, reason = (self.arrays[f"{name}.npy"] for name in ("file", "line", "reason"))
        found = (self.arrays.get(f"{MATCH}{member.name}.npy") for member in fields(Matched))
        arrays = [array for array in found if array is not None]
        matched = Matched(*arrays) if arrays else None
        columns = self._ragged("text"), self._fields()
        repeat = self.arrays.get("repeat.npy")
        return Dropped(*columns, group, file, line, reason, matched, repeat, self.segment_name)

    def _ragged(self, kind: Kind) -> dict[str, Ragged]:
        specs = (spec for spec in self.schema.of_kind(kind).values() if spec.is_ragged)
        return {
            spec.name: Ragged(values, self.arrays[spec.offsets_file], self._missing(spec))
            for spec in specs
            if (values := self.arrays.get(spec.values_file)) is not None
        }

    def _fields(self) -> dict[str, Ragged | Scalars]:
        texts = self._ragged("field")
        return {
            name: texts[name]
            if spec.is_ragged
            else Scalars(self.arrays[spec.values_file], self._missing(spec))
            for name, spec in self.schema.of_kind("field").items()
            if name in texts or not spec.is_ragged
        }

    def _missing(self, spec: ColumnSpec) -> Array | None:
        return self.arrays.get(spec.missing_file) if spec.is_nullable else None
