"""How much room files take, and how much deleting them frees, when one file has many names."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from loaders.format.manifest import POOL

_Inode = tuple[int, int]


def room_taken(paths: Iterable[Path]) -> int:
    return sum({inode: status.st_size for inode, status in _files(paths)}.values())


class FreedRoom:
    """A file's room is freed with its last name. Its name in the pool goes with the last other."""

    def __init__(self, store: Path, is_needed: Callable[[str], bool]) -> None:
        """A name in the pool stays if a build needs it."""
        paths = (x for x in (store / POOL).glob("*") if not is_needed(x.name) and x.is_file())
        self._pool = {path: path.lstat() for path in paths}
        self._going = Counter((status.st_dev, status.st_ino) for status in self._pool.values())
        # Names are counted before any is deleted.
        self._names = {
            (status.st_dev, status.st_ino): status.st_nlink for status in self._pool.values()
        }
        self.unpublished = sum(
            status.st_size for status in self._pool.values() if status.st_nlink == 1
        )

    def by(self, paths: Iterable[Path]) -> int:
        """Return the bytes that deleting these paths frees, after those of earlier calls."""
        freed = 0
        for inode, status in _files(paths):
            self._going[inode] += 1
            if self._going[inode] == self._names.setdefault(inode, status.st_nlink):
                freed += status.st_size
        return freed

    def spare_segments(self) -> list[Path]:
        """The pool's files that no version has now."""
        return [path for path in self._pool if path.exists() and path.lstat().st_nlink == 1]


def _files(paths: Iterable[Path]) -> list[tuple[_Inode, os.stat_result]]:
    every = (file.lstat() for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    return [((status.st_dev, status.st_ino), status) for status in every]
