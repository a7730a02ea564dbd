"""Who may use what is written to a store."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def group_access(store: Path) -> Iterator[None]:
    """Within the block, the umask takes no right from the group that shares the store, if one does.

    A umask is the whole process's, so enter this in one thread only.
    """
    if not _is_shared(store):
        yield
        return
    umask = os.umask(0o077)
    os.umask(umask & ~stat.S_IRWXG)
    try:
        yield
    finally:
        os.umask(umask)


def _is_shared(store: Path) -> bool:
    """Tell whether the store's group may write to it, and would own the files made there."""
    try:
        status = store.stat()
    except FileNotFoundError:
        return False
    is_public = status.st_mode & stat.S_ISVTX and status.st_mode & stat.S_IWOTH  # as /tmp is
    owns_new_files = status.st_mode & stat.S_ISGID or status.st_gid == os.getegid()
    return bool(status.st_mode & stat.S_IWGRP and owns_new_files and not is_public)


def have_same_readers(first: Path, second: Path) -> bool:
    """A hard link has its source's mode and group, so it is made only where this holds."""
    statuses = first.stat(), second.stat()
    return len({(status.st_mode & 0o444, status.st_gid) for status in statuses}) == 1
