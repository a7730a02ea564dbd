"""Noticing what a hook reads, so that a change of it cannot leave stale rows behind."""

import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from corpusmill.files import stamp
from corpusmill.shards.receipts import Findings, changed_during_the_build, state_of
from loaders.format.manifest import digest
from loaders.text.hook import PREPROCESS, Hook, noun

_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share")
_PACKAGE = re.compile(r"(.*/(?:site|dist)-packages/)(?:__pycache__/)?(\w+)")
_MOST_NAMED = 3

_watches: list["Watch"] = []


class Watch:
    """What Python code opens or lists. A library that opens a file in C is not seen."""

    def __init__(self, hook: Path, key: str = PREPROCESS) -> None:
        self._hook, self._key = hook, key
        self._digest = cache(digest)  # a file that has changed since is refused
        ours = Path(__file__).parents[1], Path(inspect.getfile(Hook)).parents[1]
        self._ours = tuple(f"{folder}/" for folder in (*ours, Path.cwd()))
        self._system = tuple(f"{folder}/" for folder in (*_SYSTEM, sysconfig.get_path("stdlib")))
        self._stamps: dict[Path, str | None] = {}  # of each file when it was first opened
        self._written = {Path(os.path.normpath(hook))}  # or known to the plan already
        self._others: set[Path] = set()  # folders, and the first file of each library

    def note(self, name: str, *, is_written: bool = False, is_folder: bool = False) -> None:
        name = os.path.abspath(name)  # noqa: PTH100
        if f"{name}/".startswith(self._ours):
            return
        if package := _PACKAGE.match(name):
            firsts = (Path(package[1], package[2] + end) for end in ("/__init__.py", ".py"))
            self._others.update(filter(Path.is_file, firsts))
        elif f"{name}/".startswith(self._system):
            return
        elif is_folder:
            self._others.add(Path(name))
        elif is_written:
            self._written.add(Path(name))
        else:
            is_compiled = name.endswith(".pyc") and "/__pycache__/" in name
            path = Path(source_from_cache(name) if is_compiled else name)
            self._stamps.setdefault(path, _stamp(path))

    def note_imports(self, hook: Hook) -> None:
        """A library that the job had imported before the hook did is not opened again."""
        for value in list(getattr(hook.function, "__globals__", {}).values()):
            name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
            if _PACKAGE.match(file := getattr(sys.modules.get(name), "__file__", None) or ""):
                self.note(file)

    def findings(self) -> Findings:
        files = sorted(self._stamps.keys() - self._written)
        states = {
            str(path): state_of(path, self._digest) for path in (*files, *sorted(self._others))
        }
        for path in (path for path in files if _stamp(path) != self._stamps[path]):
            raise changed_during_the_build(str(path))
        read, what = [path for path in files if self._stamps[path]], noun(self._key)
        more = f" and {len(read) - _MOST_NAMED:,} more files" * (len(read) > _MOST_NAMED)
        warnings = [
            f"The {what} {self._hook} reads {path}{more * (number == _MOST_NAMED)}, which the "
            f"artifact does not keep, so `rebuild` cannot vouch for it. Put it beside the {what}, "
            f"and list it in `{self._key}: {{function, files}}`."
            for number, path in enumerate(read[:_MOST_NAMED], 1)
        ]
        is_local = not all(map(_PACKAGE.match, states))
        return Findings(warnings, states, str(self._hook) if is_local else "")


@contextmanager
def watching(watch: Watch) -> Iterator[Watch]:
    _install()
    _watches.append(watch)
    try:
        yield _watches[-1]
    finally:
        _watches.pop()


@cache
def _install() -> None:
    """An audit hook cannot be removed."""

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event not in ("open", "os.listdir", "os.scandir") or not _watches:
            return
        if isinstance(args[0], int):
            return
        name = os.fsdecode(args[0] or ".")
        if event == "open":
            _watches[-1].note(name, is_written=args[2] & os.O_ACCMODE != os.O_RDONLY)
        elif "importlib" not in sys._getframe(1).f_code.co_filename:  # it lists all of sys.path
            _watches[-1].note(name, is_folder=True)

    sys.addaudithook(audit)


def _stamp(path: Path) -> str | None:
    return stamp(path.stat()) if os.path.isfile(path) else None  # noqa: PTH113
