"""The folder in which a node keeps an artifact for one Unix user. It goes with its last user.

<stage>/corpusmill-<uid>-<version>/ is that home. Every user holds a shared flock on that
folder, so whoever gets an exclusive one knows that nobody is left: the kernel keeps the count,
and it stays right after `kill -9`. A forked child inherits the lock with the descriptor.

The home may vanish at any moment, as systemd's RemoveIPC empties /dev/shm at a user's last logout.
Files that are mapped stay readable. Whoever next opens one moves into a new home, and copies again.
"""

import errno
import fcntl
import os
import shutil
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import util
from pathlib import Path
from typing import TypeVar

from loaders.errors import InputError

T = TypeVar("T")

_ATTEMPTS = 5  # a cleaner that is still at work may take the new copy too
_NO_FLOCK = errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP


class StageHome:
    """`path` is there for as long as this object lives, in any process."""

    def __init__(self, stage: Path, version: str, title: str) -> None:
        """`title` names the artifact in messages."""
        self._stage, self._version, self._title = stage, version, title
        self._prefix = f"corpusmill-{os.geteuid()}-"
        self.path = stage / f"{self._prefix}{version}"
        self._descriptor: int | None = None  # of the home, with our shared lock
        self.leave: Callable[[], object] = lambda: None
        util.register_after_fork(self, StageHome._leave_at_exit)

    def use(self, work: Callable[[], T]) -> T:
        """Do this work in the home, and again in a new one if a file vanishes meanwhile."""
        for _ in range(_ATTEMPTS):
            try:
                self._move_in()
                return work()
            except OSError as error:
                if not _is_from_deletion(error):
                    raise self._refusal(error) from None
        raise InputError(
            f"Cannot stage {self._title} in {self._stage}: something keeps deleting the copy. "
            "Give `stage` another local folder, or leave it out."
        )

    def _refusal(self, error: OSError) -> InputError:
        fault, wanted = str(error), "that you can write to and that has room"
        if error.errno in _NO_FLOCK:
            fault, wanted = "its file system has no locks (flock)", "such as /dev/shm or /tmp"
            with suppress(OSError):
                self.path.rmdir()
        return InputError(
            f"Cannot stage {self._title} in {self._stage}: {fault}. Give `stage` a local folder "
            f"{wanted}, or leave it out."
        )

    def _move_in(self) -> None:
        """Become a user of the home, unless we are one and it is still there."""
        if self._descriptor is not None:
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(self._descriptor), self.path.stat()):
                    return
        self._stage.mkdir(parents=True, exist_ok=True)
        for home in self._stage.glob(self._prefix + "[0-9a-f]" * len(self._version)):
            _remove_if_unused(home)
        leave_old_home, self._descriptor = self.leave, _enter(self.path)
        self.leave = weakref.finalize(self, _leave, self.path, self._descriptor)
        self._leave_at_exit()
        leave_old_home()

    def _leave_at_exit(self) -> None:
        # Workers end without atexit, but with multiprocessing's finalizers. In their parent a
        # negative priority runs once daemon workers are killed, which cannot clean up themselves.
        util.Finalize(None, _exit, (self.leave, self.path), exitpriority=-1)


def _is_from_deletion(error: OSError) -> bool:
    # Making a folder also fails so if it is deleted between the attempt and the check for it.
    if error.errno == errno.EEXIST:
        return not Path(error.filename).is_file()
    return error.errno in (errno.ENOENT, errno.ENOTEMPTY)


def _enter(home: Path) -> int:
    """Become a user. The last user may remove `home` at any point before the lock is ours."""
    while True:
        with suppress(FileExistsError):
            home.mkdir(0o700)
        with suppress(FileNotFoundError):
            if (descriptor := _lock(home, fcntl.LOCK_SH)) is not None:
                return descriptor


def _lock(home: Path, operation: int) -> int | None:
    """Return a descriptor that holds the lock, or None if the folder was replaced meanwhile."""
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
