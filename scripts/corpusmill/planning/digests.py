"""Hash input files in parallel, each only if it was written to since it was last hashed."""

import os
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from corpusmill.config.recipe import File
from corpusmill.files import names_in, read_checked, write_checked
from corpusmill.readers.streams import refuse_pointer
from corpusmill.remote.addresses import RemoteObject
from corpusmill.remote.copies import FetchNote, discard, fetch_if_little
from loaders.errors import InputError
from loaders.format.manifest import digest
from loaders.format.stamps import SETTLED_SECONDS, stamp

CACHE = "digests.json"

_LARGE_BYTES = 2**26  # one such file keeps every thread busy
_POINTER_BYTES = 200  # of Git LFS
MUCH_BYTES = 2**33  # less is hashed here sooner than a round of jobs would start


class MuchToHashError(Exception):
    """Jobs are to hash these files."""

    def __init__(self, files: dict[Path, os.stat_result]) -> None:
        self.files = files


def hash_files(paths: Iterable[Path], work: Path, here: bool = True) -> dict[Path, File]:
    cache_path = work / CACHE
    cache = read_checked(cache_path) or {}
    threads, settled = len(os.sched_getaffinity(0)), time.time() - SETTLED_SECONDS
    try:
        status = {path: path.stat() for path in paths}
        # Without a stamp to trust, each task that reads a part of a file would hash all of it.
        fresh = [s.st_ctime for s in status.values() if s.st_size >= _LARGE_BYTES]
        if (wait := max(fresh, default=0) - settled) >= 0:
            time.sleep(min(wait, SETTLED_SECONDS))
            settled += min(wait, SETTLED_SECONDS) + 0.001
        stamps = {path: stamp(found) for path, found in status.items()}
        digests = {p: old[1] for p in status if (old := cache.get(str(p))) and old[0] == stamps[p]}
        new = [path for path in status if path not in digests]
        for name in names_in(work / "hash_inputs") if new else ():
            for file, (then, found) in (read_checked(work / "hash_inputs" / name) or {}).items():
                if stamps.get(Path(file)) == then:
                    digests[Path(file)] = found
        unhashed = {p: status[p] for p in new if p not in digests and status[p].st_ctime < settled}
        if not here and sum(entry.st_size for entry in unhashed.values()) > MUCH_BYTES:
            raise MuchToHashError(
                {Path(_nameable(path)): entry for path, entry in unhashed.items()}
            )
        digests |= {
            p: digest(p, threads)
            for p in new
            if p not in digests and status[p].st_size >= _LARGE_BYTES
        }
        small = [path for path in new if path not in digests]
        with ThreadPoolExecutor(threads) as pool:
            shares = [small[start::threads] for start in range(threads)]
            for share in pool.map(lambda share: {x: _small(x, status[x]) for x in share}, shares):
                digests |= share
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    if keep := {str(p): (stamps[p], digests[p]) for p in new if status[p].st_ctime < settled}:
        with suppress(OSError):  # `gc` must be able to plan on a full disk
            write_checked(cache_path, cache | keep)
    return {
        path: File(
            path=_nameable(path),
            bytes=found.st_size,
            blake3=digests[path],
            stamp=stamps[path] if found.st_ctime < settled else "",
        )
        for path, found in status.items()
    }


def hash_copies(
    objects: Mapping[Path, RemoteObject], work: Path, here: bool = True
) -> dict[Path, File]:
    """Return the copies of remote objects, which were hashed as they came.

    What is missing, or has been damaged or edited since, is fetched or left to jobs.
    """
    fetch_if_little(objects)
    notes = {path: note for path in objects if (note := FetchNote.of(path))}
    files = {}
    for path, note in notes.items():
        if note.origin.bytes < _POINTER_BYTES:
            refuse_pointer(path)
        if note.holds_for(now := stamp(path.stat())):
            files[path] = File(
                path=_nameable(path), bytes=note.origin.bytes, blake3=note.blake3, stamp=now
            )
    files |= hash_files(notes.keys() - files.keys(), work, here)
    files = {path: file for path, file in files.items() if file.blake3 == notes[path].blake3}
    if damaged := {path: wanted for path, wanted in objects.items() if path not in files}:
        for path in damaged:
            discard(path)
        files |= hash_copies(damaged, work, here)
    return {path: file.model_copy(update={"origin": objects[path]}) for path, file in files.items()}


def by_stamp(path: Path) -> File:
    """A file that is known by its path and stamp, so that none of it need be read."""
    try:
        name, status = _nameable(path), path.stat()
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    current = stamp(status)
    return File(path=name, bytes=status.st_size, blake3=f"{name} {current}", stamp=current)


def _small(path: Path, status: os.stat_result) -> str:
    if status.st_size < _POINTER_BYTES:
        refuse_pointer(path)
    return digest(path)


def check_fetched(files: Iterable[File], downloads: Path) -> None:
    """Refuse a fetched file that is no longer what it was. It may be the only copy, so it stays."""
    for file in files:
        if (path := Path(file.path)).is_relative_to(downloads):
            note = path.with_name(f".{path.name}.blake3")
            if (first := read_checked(note)) is None:
                with suppress(OSError):
                    write_checked(note, file.blake3)
            elif first != file.blake3:
                raise InputError(
                    f"{path} has been damaged or edited since it was fetched. Delete the folder "
                    f"{path.parent} and build again, which fetches it anew."
                )


def _nameable(path: Path) -> str:
    try:
        return str(path).encode().decode()
    except UnicodeEncodeError:
        raise InputError(f"The name of {str(path)!a} is not UTF-8. Rename it.") from None
