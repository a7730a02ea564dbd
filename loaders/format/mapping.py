"""Several files mapped side by side, so that one NumPy call reads from all of them."""

import ctypes
import mmap
import os
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from loaders.format.columns import Array
from loaders.format.manifest import damaged

_MAP_FIXED = 0x10


@cache
def _mmap() -> Any:
    """Python's own cannot choose an address, and keeps a descriptor open for each file."""
    function = ctypes.CDLL(None, use_errno=True).mmap
    function.argtypes = ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long
    function.restype = ctypes.c_void_p
    return function


def map_array(path: Path) -> Array:
    """Return a plain view of a .npy file. np.memmap's hooks would cost more than a small gather."""
    return np.asarray(np.load(path, "r", allow_pickle=False))


def map_files(
    paths: Sequence[Path], sizes: Sequence[int], zeros: int, release: Callable[[], object]
) -> tuple[Array, list[int]]:
    """Return a read-only uint8 array of `zeros` zeros and the files, and where each file starts.

    `release` is called when no view of the array is left.
    """
    pages = -(-np.array([max(zeros, 1), *sizes]) // mmap.PAGESIZE)
    *starts, end = (pages.cumsum() * mmap.PAGESIZE).tolist()
    # It takes addresses but no memory. Unmapping it unmaps the files that are laid over it.
    region = mmap.mmap(-1, end, mmap.MAP_PRIVATE, mmap.PROT_READ)
    content = np.frombuffer(region, np.uint8)
    for path, size, start in zip(paths, sizes, starts, strict=True):
        with path.open("rb", buffering=0) as file:
            if (found := os.fstat(file.fileno()).st_size) != size:
                raise damaged(path, f"has {found:,} bytes, not {size:,}")
            address, flags = content.ctypes.data + start, mmap.MAP_SHARED | _MAP_FIXED
            if _mmap()(address, size, mmap.PROT_READ, flags, file.fileno(), 0) != address:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))
    weakref.finalize(region, release)
    return content, starts
