"""Writing .npy files in parts, from several threads."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from loaders.format.columns import Array

_COPY_BYTES = 2**24


def write_header(file: BinaryIO, dtype: np.dtype[Any], length: int) -> int:
    """Return where the values start."""
    npy.write_array_header_1_0(
        file, {"descr": dtype.str, "fortran_order": False, "shape": (length,)}
    )
    file.flush()
    return file.tell()


class NpyFile:
    """A one-dimensional array of a known length. Threads may write different parts at once."""

    def __init__(self, path: Path, dtype: np.dtype[Any], length: int) -> None:
        self.path, self.dtype = path, dtype
        with path.open("wb") as file:
            self.start = write_header(file, dtype, length)
            os.truncate(file.fileno(), self.start + length * dtype.itemsize)

    def write(self, position: int, values: Array) -> None:
        with self.path.open("r+b") as file:
            file.seek(self.start + position * self.dtype.itemsize)
            file.write(np.ascontiguousarray(values, self.dtype).data)


def unpack(source: Path, targets: Iterator[Path]) -> None:
    """Copy .npy files that stand end to end to files of their own."""
    with source.open("rb") as file:
        for target in targets:
            start = file.tell()
            npy.read_magic(file)
            shape, _, dtype = npy.read_array_header_1_0(file)
            stop = file.tell() + math.prod(shape) * dtype.itemsize
            file.seek(start)
            with target.open("wb") as out:
                for at in range(start, stop, _COPY_BYTES):
                    out.write(file.read(min(_COPY_BYTES, stop - at)))
