"""One checked copy of an artifact per node and Unix user, which goes with its last user.

<stage>/corpusmill-<uid>-<version>/ is the copy's home. Every user holds a shared flock on that
folder, so whoever gets an exclusive one knows that nobody is left: the kernel keeps the count,
and it stays right after `kill -9`. A forked child inherits the lock with the descriptor.

The home may vanish at any moment, as systemd's RemoveIPC empties /dev/shm at a user's last logout.
Files that are mapped stay readable. Whoever next opens one moves into a new home, and copies again.
"""

import errno
import fcntl
import math
import os
import shutil
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing import util
from pathlib import Path
from typing import TypeVar

from loaders.errors import InputError
from loaders.format.manifest import MANIFEST, Manifest, check_files
from loaders.format.origin import Origin, in_blocks

T = TypeVar("T")

_ATTEMPTS = 5  # a cleaner that is still at work may take the new copy too
_NO_FLOCK = errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP


class StagedCopy:
    """`folder` holds the artifact for as long as this object lives, in any process."""

    def __init__(
        self, source: Origin, manifest: Manifest, stage: Path, limit: float | None
    ) -> None:
        """Segments are not copied here, but need room too: up to `limit` bytes with the rest."""
        self._source, self._whole, self._stage = source, manifest, stage
        self._manifest = replace(manifest, files=manifest.other_files)
        sizes = (source.manifest_bytes(), *(own.bytes for own in manifest.other_files.values()))
        self.fixed_bytes = sum(map(in_blocks, sizes))
        if limit is not None and self.fixed_bytes > limit:
            cure = "" if manifest.segments else ", or build the dataset with `segment_mb`"
            raise InputError(
                f"stage_mb={limit / 2**20:g} is too small for the files of {source} that are "
                f"always needed. Give more than {math.ceil(self.fixed_bytes / 2**20)}{cure}."
            )
        every = sum(in_blocks(own.bytes) for own in manifest.files.values()) + in_blocks(sizes[0])
        self._needed = every if limit is None else min(every, int(limit))
        self._prefix = f"corpusmill-{os.geteuid()}-"
        self._home = stage / f"{self._prefix}{manifest.version}"
        self.folder = self._home / "artifact"
        self._descriptor: int | None = None  # of the home, with our shared lock
        self._leave: Callable[[], object] = lambda: None
        util.register_after_fork(self, StagedCopy._leave_at_exit)
        try:
            self.open(lambda folder: None)
        except BaseException:
            self._leave()
            raise

    def open(self, read: Callable[[Path], T]) -> T:
        """What `read` makes of a whole copy, which is staged again if any of it has gone."""
        for _ in range(_ATTEMPTS):
            try:
                self._move_in()
                self._copy_once()
                return read(self.folder)
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                    raise self._refusal(error) from None
                self._source.check(self._whole)
        raise InputError(
            f"Cannot stage {self._source} in {self._stage}: something keeps deleting the copy. "
            "Give `stage` another local folder, or leave it out."
        )

    def _refusal(self, error: OSError) -> InputError:
        fault, wanted = str(error), "that you can write to and that has room"
        if error.errno in _NO_FLOCK:
            fault, wanted = "its file system has no locks (flock)", "such as /dev/shm or /tmp"
            with suppress(OSError):
                self._home.rmdir()
        return InputError(
            f"Cannot stage {self._source} in {self._stage}: {fault}. Give `stage` a local folder "
            f"{wanted}, or leave it out."
        )

    def _move_in(self) -> None:
        """Become a user of the home, unless we are one and it is still there."""
        if self._descriptor is not None:
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(self._descriptor), self._home.stat()):
                    return
        self._stage.mkdir(parents=True, exist_ok=True)
        for home in self._stage.glob(self._prefix + "[0-9a-f]" * len(self._whole.version)):
            _remove_if_unused(home)
        leave_old_home, self._descriptor = self._leave, _enter(self._home)
        self._leave = weakref.finalize(self, _leave, self._home, self._descriptor)
        self._leave_at_exit()
        leave_old_home()

    def _leave_at_exit(self) -> None:
        # Workers end without atexit, but with multiprocessing's finalizers. In their parent a
        # negative priority runs once daemon workers are killed, which cannot clean up themselves.
        util.Finalize(None, _exit, (self._leave, self._home), exitpriority=-1)

    def _copy_once(self) -> None:
        with (self._home / "turn").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            try:
                check_files(self.folder, self._manifest, digests=False)
            except InputError:  # not there yet, or thinned by a cleaner of temporary files
                _copy(self._source, self._manifest, self.folder, self._needed)
            finally:
                fcntl.flock(turn, fcntl.LOCK_UN)  # closing is not enough if a thread has forked


def _copy(source: Origin, manifest: Manifest, folder: Path, needed: int) -> None:
    partial = folder.with_name("partial")
    for leftover in (partial, folder):
        shutil.rmtree(leftover, ignore_errors=True)
    names, room = [*manifest.files, MANIFEST], os.statvfs(folder.parent)
    if needed > (free := room.f_frsize * room.f_bavail):
        raise InputError(
            f"Staging {source} takes {needed:,} bytes, and {folder.parents[1]} has {free:,} free. "
            "Make room there (in Docker, with --shm-size), give `stage` another local folder, "
            "or leave it out."
        )
    for name in names:
        if not (partial / name).resolve().is_relative_to(partial.resolve()):
            raise source.damaged(MANIFEST, f"lists {name}, which is outside the artifact")
        for parent in reversed(Path(name).parents):
            (partial / parent).mkdir(exist_ok=True)  # never the home, which we would not hold
        source.copy(name, partial / name, manifest.files.get(name))
    partial.rename(folder)


def _enter(home: Path) -> int:
    """Become a user. The last user may remove `home` at any point before the lock is ours."""
    while True:
        with suppress(FileExistsError):
            home.mkdir(0o700)
        with suppress(FileNotFoundError):
            if (descriptor := _lock(home, fcntl.LOCK_SH)) is not None:
                return descriptor


def _lock(home: Path, operation: int) -> int | None:
    """A descriptor that holds the lock, or None if the folder was replaced in the meantime."""
    descriptor = os.open(home, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    held = False
    try:
        if os.fstat(descriptor).st_uid != os.geteuid():
            raise PermissionError(f"{home} belongs to another user")
        fcntl.flock(descriptor, operation)
        held = os.path.samestat(os.fstat(descriptor), home.stat())
        return descriptor if held else None
    finally:
        if not held:
            os.close(descriptor)


def _remove_if_unused(home: Path) -> None:
    with suppress(OSError):  # it is in use, or gone already
        if (descriptor := _lock(home, fcntl.LOCK_EX | fcntl.LOCK_NB)) is not None:
            shutil.rmtree(home, ignore_errors=True)
            os.close(descriptor)


def _leave(home: Path, descriptor: int) -> None:
    os.close(descriptor)  # not LOCK_UN, which would take the lock from forked children too
    _remove_if_unused(home)


def _exit(leave: Callable[[], object], home: Path) -> None:
    leave()
    _remove_if_unused(home)
