"""Locks that the kernel frees when their holder dies, so that none is ever stale or stolen."""

import fcntl
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TextIO

from loaders.errors import InputError

LOCK = ".lock"


@contextmanager
def lock(folder: Path, waiting: str = "") -> Iterator[int]:
    """Yield the lock's descriptor. A child process that inherits it holds the lock too."""
    folder.mkdir(parents=True, exist_ok=True)
    if waiting and is_locked(folder):
        print(waiting, file=sys.stderr, flush=True)
    with (folder / LOCK).open("a") as file:
        _flock(file, fcntl.LOCK_EX)
        yield file.fileno()


def is_locked(folder: Path) -> bool:
    try:
        with (folder / LOCK).open() as file:
            _flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def _flock(file: TextIO, operation: int) -> None:
    try:
        fcntl.flock(file, operation)
    except BlockingIOError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot lock {file.name}: {error.strerror}. Its file system must support flock. Put "
            "`work` and `store` on one that does, or mount Lustre with its `flock` option."
        ) from None


def lock_work(work: Path) -> AbstractContextManager[int]:
    """Return the lock that a build holds from its start to its end."""
    return lock(work, f"Waiting for the build that is running in {work} ...")


def lock_dataset(dataset: Path) -> AbstractContextManager[int]:
    """Return the lock that is held while a version, a tag or the last build comes or goes."""
    return lock(dataset)
