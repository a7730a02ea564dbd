"""Telling the faults that a user can cure from our own."""

import errno
import os

from loaders.errors import InputError


class DamageError(InputError):
    """An earlier task's output is not what that task wrote. The next run makes it again."""


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def explain(error: BaseException, doing: str) -> str | None:
    """The message for a fault that the user can cure, or None for one of ours."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"{doing} ran out of memory. Use fewer cores, a lower `shard_mb` or shorter rows."
    if isinstance(error, OSError) and is_full_disk(error):
        return (
            f"{doing} stopped because the disk is full ({os.strerror(error.errno or 0)}). Free "
            "some space, perhaps with `corpusmill gc`, and run it again."
        )
    if isinstance(error, OSError) and error.filename:
        return f"{doing} cannot use {error.filename}: {error.strerror}."
    return None
