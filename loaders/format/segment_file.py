"""A segment's arrays in one file, laid out as safetensors: a length, a JSON header, the values."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from blake3 import blake3

from loaders.format.columns import Array

CLASSES = "classes.npy"

_NAMES = {"|b1": "BOOL", "|u1": "U8", "<u2": "U16", "<u4": "U32", "<i8": "I64", "<f8": "F64"}
_TYPES = {name: np.dtype(dtype) for dtype, name in _NAMES.items()}


def packed(arrays: Mapping[str, Array], reasons: Sequence[str]) -> tuple[bytes, list[memoryview]]:
    """Return the file's head, which ends with the class table if there is one, and the rest."""
    # Wide types first, so that every array is aligned with no gap.
    names = sorted(arrays, key=lambda name: (name != CLASSES, -arrays[name].itemsize, name))
    header: dict[str, Any] = {"__metadata__": {"reasons": json.dumps(reasons)}} if reasons else {}
    start = 0
    for name in names:
        array = arrays[name]
        span = [start, start + array.nbytes]
        start += array.nbytes
        entry = {"dtype": _NAMES[array.dtype.str], "shape": array.shape, "data_offsets": span}
        header[name.removesuffix(".npy")] = entry
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    values = [np.ascontiguousarray(arrays[name]).ravel().view(np.uint8).data for name in names]
    classes = bytes(values.pop(0)) if CLASSES in arrays else b""
    return len(text).to_bytes(8, "little") + text + classes, values


def head_digest(head: bytes) -> str:
    return blake3(head).hexdigest(8)


@dataclass(frozen=True)
class SegmentFile:
    content: Array  # uint8: the whole file, or its head

    @cached_property
    def _first(self) -> int:
        return 8 + int.from_bytes(self.content[:8].tobytes(), "little")

    @cached_property
    def _header(self) -> Any:
        return json.loads(self.content[8 : self._first].tobytes())

    @property
    def reasons(self) -> list[str]:
        """What a file of dropped rows numbers them by."""
        return list(json.loads(self._header["__metadata__"]["reasons"]))

    def start(self, name: str) -> int | None:
        """Return the byte at which an array starts, if there is one of that name."""
        entry = self._header.get(name.removesuffix(".npy"))
        return None if entry is None else self._first + int(entry["data_offsets"][0])

    def array(self, name: str) -> Array | None:
        if not (entry := self._header.get(name.removesuffix(".npy"))):
            return None
        content = self.content[self._first :][slice(*entry["data_offsets"])]
        return np.asarray(content.view(_TYPES[entry["dtype"]]).reshape(entry["shape"]))
