"""What a job's tasks share, such as a loaded tokenizer."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_cached: list[Any] = []
until_the_job_ends = ExitStack()  # a forked job ends without running finalizers


def once_a_job(function: Function) -> Function:
    """Keep the last two results until the job ends: a later job may find other files."""
    _cached.append(lru_cache(2)(function))
    return cast(Function, _cached[-1])


def forget() -> None:
    for function in _cached:
        function.cache_clear()
