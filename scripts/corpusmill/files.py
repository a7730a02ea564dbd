"""Files that no reader sees in part, and that a reader on another node sees at all."""

import json
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_hexdigest

# A file this new could be written again within the same tick of its file system's clock.
SETTLED_SECONDS = 2


def is_settled(status: os.stat_result) -> bool:
    return status.st_ctime < time.time() - SETTLED_SECONDS


def stamp(status: os.stat_result) -> str:
    """Equal for as long as a path leads to one file, and that is not written to.

    No tool can set ctime back. Two files may agree in size and times, but not in their inode.
    """
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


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


def link_or_copy(source: Path, target: Path) -> None:
    """A copy, where the file system or the file's owner allows no hard link."""
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copy2(source, target)


def replace_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, "utf-8", "surrogateescape")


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
