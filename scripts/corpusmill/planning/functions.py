"""Find the files of a hook or a score."""

import glob
import os
from pathlib import Path

from corpusmill.config.functions import HookConfig
from corpusmill.planning.files import existing_file
from corpusmill.readers.base import Located
from corpusmill.remote.addresses import is_remote
from loaders.errors import InputError
from loaders.format.manifest import HOOK
from loaders.text.hook import HOOK_ROLE, noun


def locate_function(key: str, function: HookConfig, base: Path, cache: Path) -> Located:
    if any(map(is_remote, (function.path, *function.files))):
        raise InputError(
            f"{key}: the build runs this code, and takes it and its files only from the disk. "
            "Fetch them, and name their paths."
        )
    hook = existing_file(key, function.path, base, cache)
    folder = _normal(hook).parent
    files = {}
    for name in function.files:
        for path in _listed(key, name, base, cache):
            if not path.is_relative_to(folder):
                raise InputError(
                    f"{key}.files: {path} is outside the {noun(key)}'s folder, {folder}. Move or "
                    "link it there. Paths are relative to the config file."
                )
            if path == folder / Path(HOOK).name:
                raise InputError(f"{key}.files: {path} has a name that is taken. Rename it.")
            files[f"{HOOK_ROLE}/{path.relative_to(folder).as_posix()}"] = path
    return Located({HOOK_ROLE: hook, **dict(sorted(files.items()))})


def _listed(key: str, name: str, base: Path, cache: Path) -> list[Path]:
    """A file, all that lies below a folder, or a glob's files."""
    path = _normal(base / Path(name).expanduser())
    if path.is_file():
        # While a SQLite database is open elsewhere, its latest edits may be in its log alone.
        log = path.with_name(f"{path.name}-wal")
        return [path, log] if log.is_file() and log.stat().st_size else [path]
    root, pattern = (path, "**") if path.is_dir() else (base, str(Path(name).expanduser()))
    matches = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207 (skips hidden files)
    found = [_normal(root / match) for match in matches]
    work = _normal(cache).parent
    if work.is_relative_to(path) or any(file.is_relative_to(work) for file in found):
        raise InputError(
            f"{key}.files: {name!r} takes in the work folder, {work}, which every build "
            f"changes. Name only the {noun(key)}'s own files."
        )
    files = [file for file in found if file.is_file() and "__pycache__" not in file.parts]
    if not files:
        raise InputError(
            f"{key}.files: there is no file at {path}. Paths are relative to the config file."
        )
    return files


def _normal(path: Path) -> Path:
    """Absolute and without `..`, but with its links, whose names the hook knows."""
    return Path(os.path.normpath(path.absolute()))
