"""A staged artifact's files: fetched when they are needed, and removed when their room is.

Only segments are ever removed. The other files, such as tokenizers, are always needed.

In the home, which all processes of the node share:

artifact/<name>   a file of the artifact, checked by its digest
incoming/<name>   (quoted) being fetched by whoever holds its flock
leases/<token>    the segments that a process has open. It counts for as long as its flock is held
waiting/<token>   likewise those that it waits for room for, so that idle loops give theirs up
"""

import fcntl
import math
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import IO, Any
from urllib.parse import quote, unquote

from loaders.errors import InputError
from loaders.format.manifest import MANIFEST, SEGMENTS, SPLITS, Manifest
from loaders.format.origin import ArtifactFolder, Head, Opener, Origin, T, in_blocks
from loaders.format.side_by_side import side_by_side
from loaders.views.staging import StageHome

_THREADS = 4
_HEAD_THREADS = 8
_HEAD_BYTES = 32 << 20  # of heads that a process keeps
_PATIENCE_SECONDS = 600  # for other processes to give room back
_PAUSE_SECONDS = 0.05


class SegmentCache:
    """One copy of each file on the node, which lasts as long as this object does in any process."""

    def __init__(
        self, origin: Origin, manifest: Manifest, stage: Path, stage_mb: float | None
    ) -> None:
        self._origin, self._files, self._stage_mb = origin, manifest.files, stage_mb
        self._home = StageHome(stage, manifest.version, str(origin))
        self.folder = self._home.path / "artifact"
        self._always = [*manifest.other_files, MANIFEST]
        for name in self._always:
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise origin.damaged(MANIFEST, f"lists {name}, which is outside the artifact")
        manifest_bytes: int = in_blocks(origin.manifest_bytes())
        self._fixed_bytes = self._size(manifest.other_files) + manifest_bytes
        lists = (x for folder, x in manifest.segments.items() if folder.startswith(f"{SPLITS}/"))
        self._most_bytes = self._fixed_bytes + self._size({x for y in lists for x in y.files})
        self.room = None
        if stage_mb is not None:
            if self._fixed_bytes > stage_mb * 2**20:
                raise InputError(
                    f"stage_mb={stage_mb:g} is too small for the files of {origin} that are "
                    f"always needed. Give more than {math.ceil(self._fixed_bytes / 2**20)}."
                )
            self._most_bytes = min(self._most_bytes, int(stage_mb * 2**20))
            self.room = max(1, self._room_within(stage_mb))
        self._heads: dict[str, bytes] = {}
        self._head_room = _HEAD_BYTES
        self.is_room_wanted = partial(_is_room_wanted, self._home.path)
        try:
            self.read(lambda folder: None)
        except BaseException:
            self._home.leave()
            raise

    def read(self, reader: Callable[[Path], T]) -> T:
        """Return what `reader` makes of the folder, once it has all that is always needed."""

        def in_home() -> T:
            self._make_folders()
            for name in self._always:
                if not (self.folder / name).exists():
                    self._fetch(name, fcntl.LOCK_EX, Event())
            return reader(self.folder)

        return self._home.use(in_home)

    def _make_folders(self) -> None:
        """Whoever starts a copy checks that it will fit."""
        home = self._home.path
        with _locked(home / "room"):
            status = os.statvfs(home)
            free = status.f_frsize * status.f_bavail
            if self._most_bytes > free and not self.folder.exists():
                raise InputError(
                    f"Staging {self._origin} takes {self._most_bytes:,} bytes, and {home.parent} "
                    f"has {free:,} free. Make room there (in Docker, with --shm-size), set "
                    "`stage_mb`, give `stage` another local folder, or leave it out."
                )
            for name in ("artifact", f"artifact/{SEGMENTS}", "incoming", "leases", "waiting"):
                (home / name).mkdir(exist_ok=True)

    def check_room(self, needed: int, what: str) -> None:
        if self.room is not None and needed > self.room:
            works = math.ceil((needed + self._fixed_bytes + 2**18) / 0.999 / 2**20 * 100 + 1) / 100
            raise InputError(
                f"stage_mb={self._stage_mb:g} is too small for {what}. Give stage_mb="
                f"{math.ceil(works) if works > 10 else works} or more."
            )

    def heads(self, heads: Sequence[Head]) -> list[bytes]:
        """Return these heads from memory or from a staged segment, or else fetch them."""
        found = {head: self._heads.get(head.name) or self._staged_head(head) for head in heads}
        if missing := [head for head, content in found.items() if not content]:
            contents = side_by_side(self._origin.head, missing, _HEAD_THREADS)
            found |= zip(missing, contents, strict=True)
        for head, content in found.items():
            if head.name not in self._heads and head.size <= self._head_room:
                self._heads[head.name], self._head_room = content, self._head_room - head.size
        return [found[head] for head in heads]

    def _staged_head(self, head: Head) -> bytes:
        try:
            return ArtifactFolder(self.folder).head(head)
        except (OSError, InputError):
            return b""

    def open(self, names: Sequence[str], opener: Opener[T]) -> T:
        """Fetch and open segments, once other processes have left room for all of them."""
        self.check_room(self._size(set(names)), "the segments that are read at once")

        def opened(folder: Path) -> T:
            release = self._lease(names) or self._lease_in_time(names)
            try:
                self._fetch_all(names, Event())
                if self.room is not None:
                    return opener(folder, release)
                # With no limit, thousands stay mapped, and a lease would keep a descriptor each.
                mapped = opener(folder, lambda: None)
                release()
                return mapped
            except BaseException:
                release()
                raise

        return self.read(opened)

    def bring(self, names: Sequence[str], stop: Event) -> None:
        """Fetch segments ahead. It keeps no lease, so no other process waits long for it."""
        with suppress(OSError, InputError):  # `open` will meet it again, and say so
            while self.is_room_wanted() or (release := self._lease(names)) is None:
                if stop.wait(4 * _PAUSE_SECONDS):
                    return
            try:
                self._fetch_all(names, stop)
            finally:
                release()

    def _lease_in_time(self, names: Sequence[str]) -> Callable[[], object]:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        stop_waiting = _post(self._home.path / "waiting", names)
        try:
            while (release := self._lease(names)) is None:
                if time.monotonic() > deadline:
                    raise InputError(
                        f"Other processes that read {self._origin} have kept all of stage_mb="
                        f"{self._stage_mb:g} in use for {_PATIENCE_SECONDS} s. End any that is "
                        "stopped, or give it two more windows for each job on this node."
                    )
                time.sleep(_PAUSE_SECONDS)
        finally:
            stop_waiting()
        return release

    def _room_within(self, stage_mb: float) -> int:
        """Return what is left beside the other files, and beside the leases and folders."""
        return int(stage_mb * 2**20 * 0.999) - 2**18 - self._fixed_bytes

    def _size(self, names: Iterable[str]) -> int:
        return sum(in_blocks(self._files[name].bytes) for name in names)

    def _lease(self, names: Sequence[str]) -> Callable[[], object] | None:
        """Make room for these, and keep it until the result is called. None if there is none."""
        home = self._home.path
        with _locked(home / "room"):
            if self.room is not None and not self._make_room(names, self.room):
                return None
            return _post(home / "leases", names)

    def _make_room(self, names: Sequence[str], room: int) -> bool:
        home = self._home.path
        others = set(_posted(home / "leases", clears=True))
        leased = {*names, *others}
        if self._size(leased) > room and leased != others:
            return False
        there = {path: unquote(path.name) for path in (home / "incoming").iterdir()}
        there |= {path: f"{SEGMENTS}/{path.name}" for path in (self.folder / SEGMENTS).iterdir()}
        spare = {
            path: name
            for path, name in there.items()
            if name.startswith(f"{SEGMENTS}/") and name not in leased
        }
        over = self._size(leased) + sum(self._size({x}) for x in spare.values()) - room
        if over <= 0:
            return True
        for path in sorted(spare, key=lambda path: path.stat().st_mtime):
            path.unlink()
            over -= self._size({spare[path]})
            if over <= 0:
                break
        return True

    def _fetch_all(self, names: Sequence[str], stop: Event) -> None:
        """Fetch first what no other process is fetching, so that all share the work."""
        for flags in fcntl.LOCK_EX | fcntl.LOCK_NB, fcntl.LOCK_EX:
            missing = [x for x in dict.fromkeys(names) if not (self.folder / x).exists()]
            side_by_side(partial(self._fetch, flags=flags, stop=stop), missing, _THREADS)

    def _fetch(self, name: str, flags: int, stop: Event) -> None:
        incoming = self._home.path / "incoming" / quote(name, safe="")
        if stop.is_set():
            return
        with suppress(BlockingIOError), _locked(incoming, flags):
            if (self.folder / name).exists():
                incoming.unlink(missing_ok=True)
                return
            self._origin.copy(name, incoming, self._files.get(name))
            for parent in reversed(Path(name).parents[:-1]):
                (self.folder / parent).mkdir(exist_ok=True)  # never the home, which we must hold
            incoming.rename(self.folder / name)


def _post(folder: Path, names: Sequence[str]) -> Callable[[], object]:
    """List these names in a new file, until the result is called or the process dies."""
    file, pid = (folder / secrets.token_hex(8)).open("w"), os.getpid()
    fcntl.flock(file, fcntl.LOCK_EX)
    print(*names, file=file, flush=True)

    def withdraw() -> None:
        if os.getpid() == pid:  # a forked child has only a copy
            Path(file.name).unlink(missing_ok=True)
        file.close()

    return withdraw


def _posted(folder: Path, *, clears: bool) -> Iterator[str]:
    """Yield the names that living processes list there.

    With `clears` it removes the files of dead ones, which is safe only while nobody posts.
    """
    for path in folder.iterdir():
        with suppress(FileNotFoundError), path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                yield from file.read().split()
            else:
                fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if a thread has forked
                if clears:
                    path.unlink()


def _is_room_wanted(home: Path) -> bool:
    try:
        return any(_posted(home / "waiting", clears=False))
    except OSError:
        return False


@contextmanager
def _locked(path: Path, flags: int = fcntl.LOCK_EX) -> Iterator[IO[Any]]:
    with path.open("a") as file:
        fcntl.flock(file, flags)
        try:
            yield file
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if a thread has forked
