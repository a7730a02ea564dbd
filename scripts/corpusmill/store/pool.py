"""Equal files in a store take their room once, as hard links.

The rule `segment` writes to store/.segments/ before the version is known, which links to it later.
Until then only its build knows that it is needed, so .segments/builds/ names each work folder.
"""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from blake3 import blake3

from corpusmill.files import replace_text, replacing
from corpusmill.store.access import have_same_readers
from corpusmill.store.publish import freeze
from loaders.errors import InputError
from loaders.format.manifest import POOL, Manifest, Stored, digest, segment_name
from loaders.format.reference import versions

_BUILDS = "builds"


def pooled(store: Path, stored: Stored) -> Path:
    return store / POOL / Path(segment_name(stored)).name


def note_work(store: Path, work: Path) -> None:
    note = store / POOL / _BUILDS / blake3(os.fsencode(work)).hexdigest(12)
    if not note.exists():
        replace_text(note, str(work))


def noted_work(store: Path) -> dict[Path, Path]:
    """The work folder in each note."""
    notes = sorted((store / POOL / _BUILDS).glob("[!.]*"))
    return {note: Path(note.read_text("utf-8", "surrogateescape")) for note in notes}


def add_segment(store: Path, parts: Sequence[memoryview]) -> Stored:
    """Write these bytes, unless the pool has them intact."""
    stored = _described(parts)
    if not _is_intact(path := pooled(store, stored), stored):
        with replacing(path) as scratch:
            with scratch.open("wb") as file:
                file.writelines(parts)
            freeze(scratch)
    return stored


def add_to_version(folder: Path, parts: Sequence[memoryview]) -> Stored:
    """Write a segment straight into the folder of the version that is being published."""
    stored = _described(parts)
    with (folder / segment_name(stored)).open("wb") as file:
        file.writelines(parts)
    return stored


def _described(parts: Sequence[memoryview]) -> Stored:
    hasher = blake3()
    for part in parts:
        hasher.update(part)
    return Stored(sum(part.nbytes for part in parts), hasher.hexdigest())


def link_segment(source: Path, target: Path) -> None:
    """Give a version one of the pool's files, for the readers of the folder that it goes into."""
    has_same_readers = have_same_readers(source, target.parent)
    if has_same_readers and _try_link(source, target):
        return
    shutil.copyfile(source, target)
    freeze(target)
    if not has_same_readers and source.stat().st_uid == os.geteuid():
        # This user's umask has changed. Their next version can share the copy.
        with suppress(OSError), replacing(source) as scratch:
            scratch.hardlink_to(target)


def _try_link(source: Path, target: Path) -> bool:
    """A file system may have no hard links, and Linux refuses one to another user's file."""
    try:
        target.hardlink_to(source)
    except OSError:
        return False
    return True


def share_equal_files(folder: Path, files: Mapping[str, Stored], store: Path) -> None:
    """Make each of a new artifact's files a link to an equal one of another version, if any."""
    wanted: dict[Stored, list[str]] = {}
    for name, stored in files.items():
        wanted.setdefault(stored, []).append(name)
    for other in (
        dataset / version for dataset in store.iterdir() for version in versions(dataset)
    ):
        # Another user's version may be closed to us, or a file system may have no hard links.
        with suppress(InputError, OSError):
            for name, stored in Manifest.read(other).files.items() if wanted else ():
                if (
                    stored in wanted
                    and have_same_readers(other / name, folder)
                    and _is_intact(other / name, stored)
                ):
                    for equal_name in wanted.pop(stored):
                        with replacing(folder / equal_name) as scratch:
                            scratch.hardlink_to(other / name)


def _is_intact(path: Path, stored: Stored) -> bool:
    return os.access(path, os.R_OK) and digest(path) == stored.blake3
