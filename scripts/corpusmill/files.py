"""Files that no reader sees in part, and that a reader on another node sees at all."""

import errno
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from xxhash import xxh3_64_hexdigest


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path`, atomically, if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def scratch_folder(beside: Path) -> Iterator[Path]:
    """Yield a hidden folder beside a scratch path. It ends in that name, by which `gc` knows it."""
    with TemporaryDirectory(suffix=beside.name, prefix=".", dir=beside.parent) as name:
        yield Path(name)


def link_or_copy(source: Path, target: Path) -> None:
    """A copy, where the file system or the file's owner allows no hard link."""
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copy2(source, target)


def replace_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, "utf-8", "surrogateescape")


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def write_checked_bytes(path: Path, content: bytes) -> None:
    """Write the content under a line with its checksum."""
    with replacing(path) as scratch:
        scratch.write_bytes(b"%b\n%b" % (xxh3_64_hexdigest(content).encode(), content))


def read_checked_bytes(path: Path) -> bytes | None:
    """Return what `write_checked_bytes` wrote, or None if that is missing or damaged."""
    try:
        checksum, _, content = path.read_bytes().partition(b"\n")
    except FileNotFoundError:
        return None
    return content if checksum == xxh3_64_hexdigest(content).encode() else None


def write_checked(path: Path, value: Any) -> None:
    """Write a value as JSON, under a line with its checksum."""
    write_checked_bytes(path, json.dumps(value).encode())


def read_checked(path: Path) -> Any:
    """Return what `write_checked` wrote, or None if that is missing or damaged."""
    content = read_checked_bytes(path)
    return None if content is None else json.loads(content)


def names_in(folder: Path) -> set[str]:
    """What a folder holds now, even if another node has just written to it.

    NFS remembers for up to a minute that a name was missing, but forgets that when its folder is
    opened. So look for a job's files with this, and never by their names.
    """
    for parent in reversed(folder.absolute().parents):
        with suppress(OSError):
            os.scandir(parent).close()
    try:
        return {path.name for path in folder.iterdir()}
    except FileNotFoundError:
        return set()


def are_same_on_any_node(first_stamp: str, second_stamp: str) -> bool:
    """Compare two stamps of a file without its inode, which another node may number differently."""
    return first_stamp.partition(":")[2] == second_stamp.partition(":")[2]
