"""Telling that a file has not changed, without reading it."""

import os
import time

# A file this new could be written again within the same tick of its file system's clock.
SETTLED_SECONDS = 2


def is_settled(status: os.stat_result) -> bool:
    return status.st_ctime < time.time() - SETTLED_SECONDS


def stamp(status: os.stat_result) -> str:
    """Return a text that stays equal while a path leads to one file, and none writes to that.

    No tool can set ctime back. Two files may agree in size and times, but not in their inode.
    """
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
