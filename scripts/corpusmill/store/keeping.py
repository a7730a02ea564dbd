"""Which versions `gc` keeps (those that are named, reused or loaded), and how one is deleted."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from corpusmill.formatting import counted
from corpusmill.locks import is_locked
from corpusmill.store.publish import building_folders, new_building_folder
from loaders.errors import InputError
from loaders.format.manifest import MANIFEST, read_document
from loaders.format.reference import LAST, TAGS, is_version, read_pointer, versions
from loaders.format.usage import mark_of

_DAY_SECONDS = 24 * 3600
_RECENT_SECONDS = 7 * _DAY_SECONDS


def unnamed_versions(dataset: Path) -> list[Path]:
    """Return the folders that are neither tagged nor last.

    It raises an OSError or an InputError unless every pointer and manifest can be read.
    """
    if any(map(is_locked, building_folders(dataset))):
        return []  # a build with another work folder is about to make one of them the last
    folders = [dataset / version for version in versions(dataset)]
    folders = [folder for folder in folders if MANIFEST in (x.name for x in folder.iterdir())]
    if not folders:
        return []
    for folder in folders:
        read_document(folder)
    named = _named(dataset)
    unnamed = [folder for folder in folders if folder.name not in named]
    for folder in unnamed:
        if not os.access(folder, os.W_OK):
            raise InputError(f"You may not delete {folder}. Have its owner run `gc`.")
    return unnamed


def _named(dataset: Path) -> set[str]:
    """Return the last build and the tagged versions. Unlike a glob, this hides no failure."""
    try:
        tag_files = [path for path in (dataset / TAGS).iterdir() if not path.name.startswith(".")]
    except FileNotFoundError:
        if (dataset / TAGS).is_symlink():
            raise
        tag_files = []
    return {_version_in(pointer) for pointer in (dataset / LAST, *sorted(tag_files))}


def _version_in(pointer: Path) -> str:
    version = read_pointer(pointer)
    if not is_version(version):
        raise InputError(f"{pointer} names no version. Write the 16 digits of one into it.")
    return version


def reused_versions(dataset: Path) -> set[str]:
    """Return the versions whose tokenizers a rebuild of this dataset's named versions needs."""
    try:
        staying = _named(dataset)
    except (InputError, OSError):
        staying = set(versions(dataset))
    found: set[str] = set()
    for version in staying:
        with suppress(InputError, OSError):
            found |= versions_read_by(read_document(dataset / version)["recipe"])
    return found


def versions_read_by(recipe: dict[str, Any]) -> set[str]:
    """Return the versions from which a recipe takes a tokenizer, or the rows to hold out."""
    files = (file for source in recipe["resources"].values() for file in source["files"].values())
    return {part for file in files for part in Path(file["path"]).parts if is_version(part)}


@contextmanager
def recent_use(folder: Path) -> Iterator[str | None]:
    """Yield how a version is or was lately in use, or None. No load starts during the block."""
    mark = mark_of(folder)
    if not mark.exists():
        yield None
        return
    with mark.open("r+b") as file:  # NFS locks a file exclusively only if it is open for writing
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            use: str | None = "a program has it loaded"
        else:
            use = _past_use(time.time() - mark.stat().st_mtime)
        yield use


def _past_use(seconds_ago: float) -> str | None:
    if seconds_ago > _RECENT_SECONDS:
        return None
    if seconds_ago < _DAY_SECONDS:
        return "it was loaded within a day"
    return f"it was loaded {counted(int(seconds_ago // _DAY_SECONDS), 'day')} ago"


def withdraw(folder: Path) -> Path:
    """One rename ends a version. If deleting then stops half way, it is a dead build's folder."""
    return folder.rename(new_building_folder(folder.parent))


def delete_paths(paths: Iterable[Path]) -> None:
    """Delete these files and folders in their order. One that is missing is no fault."""
    for path in paths:
        # A build that shares the store may be clearing the same dead folder.
        with suppress(FileNotFoundError):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
