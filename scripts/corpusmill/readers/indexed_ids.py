"""The .idx and .bin pair of fairseq and Megatron, which lists sequences of ids.

Both start with the same bytes. Megatron's index also says which sequences make each document.
"""

import struct
from bisect import bisect_left
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from corpusmill.readers.base import FilePart
from corpusmill.readers.streams import naming_damage
from loaders.errors import InputError
from loaders.format.columns import Array

MAGIC = b"MMIDIDX\0\0"

_OLD_MAGIC = b"TNTIDX\0\0"
_HEAD = struct.Struct("<9sQBQ")  # the magic, the version, the type's code and the sequences
_SEQUENCE_BYTES = 12  # its length as int32, and its first byte in the .bin as int64
_TYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2", 9: "<u4", 10: "<u8"}
_COPY_AGAIN = "Fetch both files again, from one run of the tool that wrote them."


@dataclass(frozen=True)
class IdIndex:
    """An .idx on a memory map. A row is a sequence, or in Megatron's a document."""

    path: Path
    dtype: np.dtype[np.integer]
    lengths: Array  # int32 [sequences]
    pointers: Array  # int64 [sequences]
    firsts: Array | None  # int64 [documents + 1]: the first sequence of each

    @classmethod
    def open(cls, path: Path, *, has_documents: bool) -> "IdIndex":
        data = _mapped(path)
        code, count = _head(data[: _HEAD.size].tobytes(), path)
        rest = data[_HEAD.size :]
        listed = int.from_bytes(rest[:8].tobytes(), "little")  # in Megatron's: documents + 1
        fits_fairseq = len(rest) == _SEQUENCE_BYTES * count
        fits_megatron = listed > 0 and len(rest) == 8 + _SEQUENCE_BYTES * count + 8 * listed
        if not (fits_fairseq or fits_megatron):
            raise InputError(f"{path} is cut short, or has more than ids of text. {_COPY_AGAIN}")
        if fits_megatron != has_documents:
            tool = "megatron" if fits_megatron else "fairseq"
            raise InputError(f"{path} has the layout of {tool}. Set `format: {tool}`.")
        lengths, pointers, firsts = np.split(
            rest[8:] if has_documents else rest, [4 * count, _SEQUENCE_BYTES * count]
        )
        documents = firsts.view("<i8") if has_documents else None
        if documents is not None and (documents[0], documents[-1]) != (0, count):
            raise InputError(f"{path} has sequences that are in no document. {_COPY_AGAIN}")
        dtype = np.dtype(_TYPES[code])
        return cls(path, dtype, lengths.view("<i4"), pointers.view("<i8"), documents)

    def __len__(self) -> int:
        return len(self.lengths) if self.firsts is None else len(self.firsts) - 1

    def ids_in(self, path: Path) -> Array:
        """Return all the ids of the .bin, on a memory map."""
        data = _mapped(path)
        if len(data) != self._bytes:
            raise InputError(
                f"{path} has {len(data):,} bytes, and its index expects {self._bytes:,}. "
                f"{_COPY_AGAIN}"
            )
        return data[: len(data) - len(data) % self.dtype.itemsize].view(self.dtype)

    def rows_of(self, part: FilePart) -> range:
        """Return the rows of one of some parts that are about equal in bytes."""

        def first_row(index: int) -> int:
            if index in (0, part.count):
                return len(self) if index else 0
            # At least 1, as the first row belongs to part 0.
            byte = max(self._bytes * index // part.count, 1)
            return bisect_left(range(len(self)), byte, key=self._first_byte)

        return range(first_row(part.index), first_row(part.index + 1))

    def offsets(self, rows: range) -> Array:
        """Return int64 [rows + 1]: where these rows lie among the ids. It checks their entries."""
        edges = np.arange(rows.start, rows.stop + 1)
        if self.firsts is not None:
            edges = np.array(self.firsts[rows.start : rows.stop + 1])
            if (np.diff(edges, prepend=0, append=len(self.lengths)) < 0).any():
                raise InputError(f"{self.path} has its documents out of order. {_COPY_AGAIN}")
        first, stop = int(edges[0]), int(edges[-1])
        lengths = self.lengths[first:stop].astype(np.int64)
        start = self._first_byte(rows.start) // self.dtype.itemsize if first else 0
        offsets = start + np.concatenate([[0], lengths.cumsum()])
        pointers = self.pointers[first : stop + 1]  # with the next row's, if there is one
        is_misplaced = pointers != offsets[: len(pointers)] * self.dtype.itemsize
        is_past_the_end = not 0 <= start <= offsets[-1] <= self._bytes // self.dtype.itemsize
        if is_misplaced.any() or is_past_the_end or (lengths < 0).any():
            raise InputError(
                f"{self.path}: from sequence {first + 1} to {stop}, one does not start where "
                f"the one before it ends. {_COPY_AGAIN}"
            )
        return np.asarray(offsets[edges - first])

    @property
    def _bytes(self) -> int:
        """Return the size that the .bin must have."""
        if not len(self.lengths):
            return 0
        return int(self.pointers[-1]) + int(self.lengths[-1]) * self.dtype.itemsize

    def _first_byte(self, row: int) -> int:
        sequence = row if self.firsts is None else int(self.firsts[row])
        return int(self.pointers[sequence]) if 0 <= sequence < len(self.pointers) else self._bytes


def _mapped(path: Path) -> Array:
    with naming_damage(path), path.open("rb") as file:
        return np.asarray(np.memmap(file, np.uint8, "r")) if file.peek(1) else np.empty(0, np.uint8)


def _head(head: bytes, path: Path) -> tuple[int, int]:
    """Return the code of the ids' type, and the number of sequences."""
    if head.startswith(_OLD_MAGIC):
        raise InputError(
            f"{path} is of the older kind, `lazy` or `cached`. Write it again with "
            "`--dataset-impl mmap`."
        )
    if len(head) < _HEAD.size or not head.startswith(MAGIC):
        raise InputError(f"{path} is no index of fairseq or Megatron. Correct `format`.")
    _, version, code, count = _HEAD.unpack(head)
    if version != 1 or code not in _TYPES:
        raise InputError(
            f"{path} has the version {version} and the type {code}, and only integers of "
            "version 1 are ids. Name a data set of text."
        )
    return code, count
