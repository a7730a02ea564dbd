"""Answers that hold for any project, kept in the user's cache. Losing one costs only time."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from corpusmill.files import read_checked, write_checked


def cache_folder() -> Path:
    return user_cache_path("corpusmill")


def remembered(name: str, work_out: Callable[[], Any]) -> Any:
    """A JSON value. `name` is a relative path, and must stand for all that decides it."""
    kept = cache_folder() / name
    with suppress(OSError):
        if (found := read_checked(kept)) is not None:
            return found
    answer = work_out()
    with suppress(OSError):
        write_checked(kept, answer)
    return answer
