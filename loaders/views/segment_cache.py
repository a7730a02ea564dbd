"""A staged artifact's segments: fetched when they are needed, and removed when room is.

In the copy's home, which all processes of the node share:

segments/<name>   checked by its digest
incoming/<name>   being fetched by whoever holds its flock
leases/<token>    the names that a process has open. It counts for as long as its flock is held
"""

import fcntl
import math
import os
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path
from threading import Event
from typing import IO, Any

from loaders.errors import InputError
from loaders.format.manifest import SEGMENTS, Manifest
from loaders.format.origin import Opener, Origin, T
from loaders.views.staging import StagedCopy, in_blocks

_THREADS = 4
_PATIENCE_SECONDS = 600  # for other processes to give room back
_PAUSE_SECONDS = 0.05


class SegmentCache:
    def __init__(
        self, copy: StagedCopy, origin: Origin, manifest: Manifest, stage_mb: float | None
    ) -> None:
        self._copy, self._origin, self._files = copy, origin, manifest.files
        self._stage_mb, self.head = stage_mb, origin.head
        self.room = None if stage_mb is None else max(1, self._room_within(stage_mb))

    def check_room(self, needed: int, what: str) -> None:
        if self.room is not None and needed > self.room:
            works = (
                math.ceil((needed + self._copy.fixed_bytes + 2**18) / 0.999 / 2**20 * 100 + 1) / 100
            )
            raise InputError(
                f"stage_mb={self._stage_mb:g} is too small for {what}. Give stage_mb="
                f"{math.ceil(works) if works > 10 else works} or more."
            )

    def open(self, names: Sequence[str], opener: Opener[T]) -> T:
        """It waits until other processes have left room for all of them at once."""
        self.check_room(self._size(set(names)), "the segments that are read at once")

        def opened(folder: Path) -> T:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while (release := self._lease(folder.parent, names)) is None:
                if time.monotonic() > deadline:
                    raise InputError(
                        f"Other loops over {self._origin} have kept all of stage_mb="
                        f"{self._stage_mb:g} in use for {_PATIENCE_SECONDS} s. Give it two more "
                        "windows for each loop that is open at the same time."
                    )
                time.sleep(_PAUSE_SECONDS)
            try:
                self._fetch_all(folder.parent, names, Event())
                return opener(folder.parent, release)
            except BaseException:
                release()
                raise

        return self._copy.open(opened)

    def bring(self, names: Sequence[str], stop: Event) -> None:
        """They are not leased afterwards, so this never keeps another process waiting for long."""
        home = self._copy.folder.parent
        with suppress(OSError, InputError):  # `open` will meet it again, and say so
            while (release := self._lease(home, names)) is None:
                if stop.wait(4 * _PAUSE_SECONDS):
                    return
            try:
                self._fetch_all(home, names, stop)
            finally:
                release()

    def _room_within(self, stage_mb: float) -> int:
        """What is left beside the other files, and beside the leases and folders."""
        return int(stage_mb * 2**20 * 0.999) - 2**18 - self._copy.fixed_bytes

    def _size(self, names: set[str]) -> int:
        return sum(in_blocks(self._files[name].bytes) for name in names)

    def _lease(self, home: Path, names: Sequence[str]) -> Callable[[], object] | None:
        """Make room for these, and keep it until the result is called. None if there is none."""
        for folder in (SEGMENTS, "incoming", "leases"):
            (home / folder).mkdir(exist_ok=True)
        if self.room is None:
            return lambda: None
        with _locked(home / "room"):
            leased = {*names, *_leased(home)}
            if self._size(leased) > self.room:
                return None
            spare = {}
            for path in (*(home / "incoming").iterdir(), *(home / SEGMENTS).iterdir()):
                if (name := f"{SEGMENTS}/{path.name}") not in leased:
                    spare[path] = name
            over = self._size(leased) + sum(self._size({x}) for x in spare.values()) - self.room
            for path in sorted(spare, key=lambda path: path.stat().st_mtime) if over > 0 else ():
                if over > 0:
                    path.unlink()
                    over -= self._size({spare[path]})
            file, pid = (home / "leases" / secrets.token_hex(8)).open("w"), os.getpid()
            fcntl.flock(file, fcntl.LOCK_EX)
            print(*names, file=file, flush=True)

        def release() -> None:
            if os.getpid() == pid:  # a forked child has only a copy
                Path(file.name).unlink(missing_ok=True)
            file.close()

        return release

    def _fetch_all(self, home: Path, names: Sequence[str], stop: Event) -> None:
        """First those that no other process is fetching, so that all share the work."""
        for flags in fcntl.LOCK_EX | fcntl.LOCK_NB, fcntl.LOCK_EX:
            if missing := [name for name in dict.fromkeys(names) if not (home / name).exists()]:
                with ThreadPool(_THREADS) as pool:  # its threads do not hold up the exit
                    work = [(home, name, flags, stop) for name in missing]
                    pool.starmap(self._fetch, work, chunksize=1)

    def _fetch(self, home: Path, name: str, flags: int, stop: Event) -> None:
        incoming = home / "incoming" / Path(name).name
        if stop.is_set():
            return
        with suppress(BlockingIOError), _locked(incoming, flags):
            if (home / name).exists():
                incoming.unlink(missing_ok=True)
            else:
                self._origin.copy(name, incoming, self._files[name])
                incoming.rename(home / name)


def _leased(home: Path) -> Iterator[str]:
    """It removes the leases of processes that have died."""
    for path in (home / "leases").iterdir():
        with suppress(FileNotFoundError), path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                path.unlink()
            except BlockingIOError:
                yield from file.read().split()


@contextmanager
def _locked(path: Path, flags: int = fcntl.LOCK_EX) -> Iterator[IO[Any]]:
    with path.open("a") as file:
        fcntl.flock(file, flags)
        try:
            yield file
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if a thread has forked
