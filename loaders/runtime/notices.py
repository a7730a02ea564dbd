"""A loader's warnings, which name the source of a mix that they are about."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from loaders.errors import InputError

_prefix: ContextVar[str | None] = ContextVar("prefix", default="")  # None for silence


def warn(message: str) -> None:
    if (prefix := _prefix.get()) is not None:
        warnings.warn(prefix + message, stacklevel=2)


def refuse(message: str) -> None:
    """Ask the user to decide, unless this loader is only made again from what was decided."""
    if _prefix.get() is not None:
        raise InputError(message)


@contextmanager
def quietly() -> Iterator[None]:
    """Silence a loader that we make again, as the user has had its warnings."""
    token = _prefix.set(None)
    try:
        yield
    finally:
        _prefix.reset(token)


@contextmanager
def about_source(name: str) -> Iterator[None]:
    """Make the warnings and refusals within the block name this source of a mix."""
    prefix = f"Source {name!r}: "
    token = _prefix.set(None if _prefix.get() is None else prefix)
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}{error}") from None
    finally:
        _prefix.reset(token)
