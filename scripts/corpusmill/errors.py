"""Telling the faults that a user can cure from our own."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from corpusmill.formatting import printable
from loaders.errors import InputError


class DamageError(InputError):
    """An earlier task's output is not what that task wrote. The next run makes it again."""


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def printable_errors() -> Iterator[None]:
    """For code whose messages have one line, so that a line feed in one is from a file's name."""
    try:
        yield
    except InputError as error:
        error.args = (printable(str(error)),)
        raise


def explain(error: BaseException, doing: str) -> str | None:
    """The message for a fault that the user can cure, or None for one of ours."""
    if isinstance(error, InputError):
        return "\n".join(map(printable, str(error).split("\n")))
    if isinstance(error, MemoryError):
        return f"{doing} ran out of memory. Use fewer cores, a lower `shard_mb` or shorter rows."
    if isinstance(error, OSError) and is_full_disk(error):
        return (
            f"{doing} stopped because the disk is full ({os.strerror(error.errno or 0)}). Free "
            "some space, perhaps with `corpusmill gc`, and run it again."
        )
    if isinstance(error, OSError) and error.filename:
        return f"{doing} cannot use {printable(str(error.filename))}: {error.strerror}."
    return None
