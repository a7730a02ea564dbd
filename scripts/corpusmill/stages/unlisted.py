"""Noticing the files that a hook reads, so that an edit of one cannot leave stale rows behind."""

import os
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

import loaders
from corpusmill.receipts import Findings
from corpusmill.recipe import stamp
from corpusmill.stages.cache import once_a_job
from loaders.manifest import digest

_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share")
_WRITTEN = "written"

_watched: list[str] = []


@once_a_job
def _opened() -> defaultdict[str, dict[Path, str | None]]:
    """By hook: each path's stamp when it was first opened.

    Python imports a module once, so what a job's first task read counts for the later ones too.
    """
    return defaultdict(dict)


@contextmanager
def watching(hook: str) -> Iterator[None]:
    """Note what Python code opens. A library that opens a file in C is not seen."""
    _install()
    _watched.append(hook)
    try:
        yield
    finally:
        _watched.pop()


def findings(hook: str) -> Findings:
    read = {
        path: _digest(path, first) if _stamp(path) == first else "changed while it was read"
        for path, first in sorted(_opened()[hook].items())
        if first != _WRITTEN and path != Path(os.path.normpath(hook))
    }
    warnings = [
        f"The hook {hook} reads {path}, which the artifact does not keep, so `rebuild` cannot "
        "vouch for it. Put it beside the hook, and list it in `preprocess: {function, files}`."
        for path, found in read.items()
        if found
    ]
    return Findings(
        warnings, {str(path): found for path, found in read.items()}, hook if read else ""
    )


@cache
def _install() -> None:
    """An audit hook cannot be removed."""
    paths = sysconfig.get_paths()
    ours = Path(__file__).parents[1], Path(loaders.__file__).parent
    installed = tuple(f"{x}{os.sep}" for x in (*_SYSTEM, paths["stdlib"], *ours))

    def note(event: str, args: tuple[Any, ...]) -> None:
        if event != "open" or not _watched or isinstance(args[0], int):
            return
        name = os.path.abspath(os.fsdecode(args[0]))  # noqa: PTH100
        if name.startswith((*installed, f"{Path.cwd()}{os.sep}")) or "-packages/" in name:
            return
        opened = _opened()[_watched[-1]]
        if args[2] & os.O_ACCMODE != os.O_RDONLY:
            opened[Path(name)] = _WRITTEN
        else:
            is_compiled = name.endswith(".pyc") and "/__pycache__/" in name
            path = Path(source_from_cache(name) if is_compiled else name)
            if path not in opened:
                opened[path] = _stamp(path)

    sys.addaudithook(note)


def _stamp(path: Path) -> str | None:
    return stamp(path.stat()) if os.path.isfile(path) else None  # noqa: PTH113


@cache
def _digest(path: Path, stamped: str | None) -> str | None:
    return stamped and digest(path)
