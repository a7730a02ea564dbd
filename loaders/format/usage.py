"""How a program that loads a version tells `corpusmill gc` so.

Beside each version lies an empty file, its mark. A program holds a shared flock on the mark for as
long as it has the version open, and sets the mark's time when it opens and when it closes it.
"""

import fcntl
import os
import weakref
from contextlib import suppress
from pathlib import Path


def mark_of(folder: Path) -> Path:
    return folder.with_name(f".loaded-{folder.name}")


def create_mark(folder: Path) -> None:
    """Make a mark that says "never loaded", unless there is one.

    Whoever may read the dataset may write to the mark, as many who train cannot write to the store.
    """
    mark, readable = mark_of(folder), folder.parent.stat().st_mode & 0o444
    with suppress(FileExistsError):
        mark.touch(exist_ok=False)
        mark.chmod(readable | readable >> 1)
        os.utime(mark, (0, 0))


def mark_as_loaded(folder: Path, user: object) -> None:
    """Hold the mark for as long as `user` lives, as far as the store's file system allows."""
    with suppress(OSError):
        create_mark(folder)
    with suppress(OSError):
        descriptor = os.open(mark_of(folder), os.O_RDONLY | os.O_NOFOLLOW)
        weakref.finalize(user, _release, descriptor)
        _set_time(descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_SH)


def _set_time(descriptor: int) -> None:
    with suppress(OSError):  # a store that is mounted read-only still takes the lock
        os.utime(descriptor)


def _release(descriptor: int) -> None:
    _set_time(descriptor)
    os.close(descriptor)  # not LOCK_UN, which would take the lock from forked children too
