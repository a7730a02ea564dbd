"""Noticing what a hook or a score reads, so that a change of it cannot leave stale rows behind.

A file of the user's must be listed. What cannot be listed is watched: libraries and their caches,
the names in a folder, and files that were looked for in vain.
"""

import inspect
import os
import re
import sqlite3
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, wraps
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from corpusmill.config.recipe import InputFiles
from corpusmill.formatting import and_more
from corpusmill.shards.receipts import Findings, changed_during_the_build, state_of
from loaders.errors import InputError
from loaders.format.manifest import digest
from loaders.format.stamps import stamp
from loaders.text.hook import HOOK_ROLE, PREPROCESS, Hook, noun

_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share")
_INSTALLED = ("etc", "lib", "share", "ssl")  # within a Python environment
_PACKAGE = re.compile(r"(.*/(?:site|dist)-packages/)(?:__pycache__/)?(\w+)")
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME")
_EVENTS = ("open", "sqlite3.connect", "os.listdir", "os.scandir")
_ATTACH = re.compile(r"""\battach\s*(?:database\s*)?(['"])((?:(?!\1).|\1\1)+)\1\s*as\b""", re.I)
_MOST_NAMED = 3

_watches: list["Watch"] = []


class Watch:
    """What Python code or SQLite opens or lists. Other libraries' C code is not seen."""

    def __init__(self, files: InputFiles, key: str = PREPROCESS) -> None:
        self._hook, self._key = Path(files.files[HOOK_ROLE].path), key
        self._listed = {os.path.realpath(file.path) for file in files.files.values()}
        self._digest = cache(digest)  # a file that has changed since is refused
        ours = Path(__file__).parents[1], Path(inspect.getfile(Hook)).parents[1]
        self._ours = tuple(f"{folder}/" for folder in (*ours, Path.cwd()))
        installed = sysconfig.get_path("stdlib"), *(Path(sys.prefix, x) for x in _INSTALLED)
        self._system = tuple(f"{folder}/" for folder in (*_SYSTEM, *installed))
        self._stamps: dict[Path, str | None] = {}  # of each file when it was first opened
        self._written = {Path(os.path.normpath(self._hook))}  # or known to the plan already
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
        if changed := [path for path in files if _stamp(path) != self._stamps[path]]:
            raise changed_during_the_build(str(changed[0]))
        read, what = [path for path in files if self._stamps[path]], noun(self._key)
        unlisted = [path for path in read if os.path.realpath(path) not in self._listed]
        if missing := [path for path in unlisted if not self._library_name(path)]:
            raise InputError(
                f"The {what} {self._hook} reads {_named(missing)}. List that in `{self._key}: "
                "{function: ..., files: [...]}`, so that the artifact keeps it. Move or link it "
                f"into the {what}'s folder, and open it as Path(__file__).parent / NAME. Pass a "
                "secret in an environment variable instead."
            )
        # The artifact stores this warning, and must not say where the user's home is.
        names = [self._library_name(path) or path for path in read]
        warning = (
            f"The {what} {self._hook} reads {_named(names)} from outside its own copy, so "
            "`rebuild` cannot vouch for it. To keep such a file in the artifact, list it in "
            f"`{self._key}.files` and open it as Path(__file__).parent / NAME. Never list a secret."
        )
        is_local = not all(map(_PACKAGE.match, states))
        return Findings([warning] if read else [], states, str(self._hook) if is_local else "")

    def _library_name(self, path: Path) -> str | None:
        """Return a name such as ~/.cache/model, if the file lies where libraries keep their own."""
        folders = {f"${x}": Path(os.environ[x]) for x in _CACHE_VARIABLES if os.environ.get(x)}
        home = Path(os.path.expanduser("~"))  # noqa: PTH111 (Path.home raises without a home)
        if path.is_relative_to(home) and (top := path.relative_to(home).parts[0]).startswith("."):
            folders[f"~/{top}"] = home / top
        for name, folder in folders.items():
            if path.is_relative_to(folder) and not self._hook.is_relative_to(folder):
                return str(name / path.relative_to(folder))
        return None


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
        if (
            event not in _EVENTS
            or not _watches
            or not isinstance(args[0], str | bytes | os.PathLike | None)
        ):
            return
        name = os.fsdecode(args[0] or ".")
        if event == "sqlite3.connect":
            _note_database(name)
        elif event == "open":
            _watches[-1].note(name, is_written=_is_only_written(name, args[2]))
        elif "importlib" not in sys._getframe(1).f_code.co_filename:  # it lists all of sys.path
            _watches[-1].note(name, is_folder=True)

    sys.addaudithook(audit)
    _watch_attachments()


def _watch_attachments() -> None:
    """SQLite's ATTACH raises no audit event, so a hook's connections report their statements."""
    connect = sqlite3.connect

    def trace(statement: str) -> None:
        if _watches and (found := _ATTACH.search(statement)):
            quote, name = found.groups()
            _note_database(name.replace(quote * 2, quote))

    @wraps(connect)
    def connect_and_trace(*arguments: Any, **named: Any) -> sqlite3.Connection:
        connection: sqlite3.Connection = connect(*arguments, **named)
        if _watches:
            connection.set_trace_callback(trace)
        return connection

    for module in (sqlite3, sqlite3.dbapi2):
        vars(module)["connect"] = connect_and_trace


def _note_database(name: str) -> None:
    path = unquote(urlsplit(name).path) if name.startswith("file:") else name
    _watches[-1].note(path, is_written=not _has_content(path))


def _is_only_written(name: str, flags: int) -> bool:
    """Tell whether opening a file with these flags shows nothing of what it held before."""
    if flags & os.O_ACCMODE == os.O_RDWR:
        return bool(flags & os.O_TRUNC) or not _has_content(name)
    return flags & os.O_ACCMODE == os.O_WRONLY


def _has_content(name: str) -> bool:
    return os.path.isfile(name) and os.path.getsize(name) > 0  # noqa: PTH113, PTH202


def _named(paths: Sequence[Path | str]) -> str:
    return ", ".join(map(str, paths[:_MOST_NAMED])) + and_more(len(paths) - _MOST_NAMED)


def _stamp(path: Path) -> str | None:
    return stamp(path.stat()) if os.path.isfile(path) else None  # noqa: PTH113
