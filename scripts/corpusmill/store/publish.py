"""How a version enters the store: whole, or not at all."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from corpusmill.files import replacing, sync
from corpusmill.locks import is_locked, lock, lock_dataset
from corpusmill.store.access import group_access
from loaders.format.manifest import (
    MANIFEST,
    Manifest,
    Stored,
    check_files,
    digest,
    read_document,
    read_recipe,
)
from loaders.format.metadata import corpus_credits
from loaders.format.reference import LAST
from loaders.format.usage import create_mark

_BUILDING = ".building-"


def building_folders(dataset: Path) -> list[Path]:
    """Return the folders of the builds that are publishing there, or that died while they did."""
    return list(dataset.glob(f"{_BUILDING}*"))


def new_building_folder(dataset: Path) -> Path:
    """Return an unused path, which no reference can reach."""
    return dataset / f"{_BUILDING}{secrets.token_hex(4)}"


def abandoned(dataset: Path) -> list[Path]:
    """What dead builds left. Call it under lock_dataset: a live build locks its own folder."""
    return [folder for folder in building_folders(dataset) if not is_locked(folder)]


@contextmanager
def building(dataset: Path) -> Iterator[Path]:
    """Yield an empty folder on the store's file system, which no reference can reach."""
    scratch = new_building_folder(dataset)
    with group_access(dataset.parent), ExitStack() as stack:
        with lock_dataset(dataset):
            for folder in abandoned(dataset):
                shutil.rmtree(folder, ignore_errors=True)
            stack.callback(shutil.rmtree, scratch, ignore_errors=True)
            stack.enter_context(lock(scratch))
        (scratch / "artifact").mkdir()
        yield scratch / "artifact"


def seal(folder: Path, threads: int) -> dict[str, Stored]:
    """Make each file read-only and durable, and hash it."""
    files = {}
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        stored = Stored(path.stat().st_size, digest(path, threads))
        files[path.relative_to(folder).as_posix()] = stored
        freeze(path)
    return files


def freeze(path: Path) -> None:
    """Make a file durable and read-only."""
    sync(path)
    path.chmod(path.stat().st_mode & 0o444)


def publish(folder: Path, manifest: Manifest, recipe: dict[str, Any]) -> None:
    """Rename a folder from `building` to its version. One that is there only gets the credits."""
    dataset = folder.parent.parent
    target = dataset / manifest.version
    manifest.write(folder, recipe)
    freeze(folder / MANIFEST)
    for inner in filter(Path.is_dir, (folder, *folder.rglob("*"))):
        sync(inner)
    with lock_dataset(dataset):
        create_mark(target)
        if not target.exists():
            folder.rename(target)
            sync(dataset)
            sync(dataset.parent)
            return
    check_files(target, Manifest.read(target), digests=True)
    with lock_dataset(dataset):
        _update_credits(target, recipe)


def has_credits(version: Path, recipe: dict[str, Any]) -> bool:
    """Tell whether a stored version has this recipe's licences and citations."""
    stored, wanted = corpus_credits(read_recipe(version)), corpus_credits(recipe)
    return all(stored[name] == wanted[name] for name in stored.keys() & wanted.keys())


def _update_credits(version: Path, recipe: dict[str, Any]) -> None:
    """They change no version, and so this is how a corrected licence reaches the data card."""
    if has_credits(version, recipe):
        return
    document, built = read_document(version), (version / MANIFEST).stat()
    for name, credit in corpus_credits(recipe).items():
        document["recipe"]["corpora"].get(name, {}).update(credit._asdict())
    with replacing(version / MANIFEST) as scratch:
        scratch.write_text(json.dumps(document, indent=1) + "\n", "utf-8")
        os.utime(scratch, ns=(built.st_atime_ns, built.st_mtime_ns))  # `list` shows that time
        freeze(scratch)


def point(dataset: Path, version: str) -> None:
    with group_access(dataset.parent), lock_dataset(dataset):
        write_pointer(dataset / LAST, version)


def write_pointer(path: Path, version: str) -> None:
    """Write a tag or the last build. After a power cut it names the old version or the new one."""
    with replacing(path) as scratch:
        scratch.write_text(f"{version}\n", "ascii")
        sync(scratch)
    sync(path.parent)
