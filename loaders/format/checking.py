"""A file's digest is checked when a node first reads it, by one process for all of the user's.

That process leaves a note in the node's temporary folder. The note holds until the file is written
to or the node restarts, which is when a crash's lost blocks would show.
"""

import fcntl
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from loaders.format.manifest import Stored, check_file
from loaders.format.stamps import is_settled, stamp

_SMALL_BYTES = 2**20  # hashing such a file costs no more than a note
_MOST_THREADS = 4


def check_once(path: Path, stored: Stored) -> None:
    """Refuse a file that is missing, cut or changed."""
    check_file(path, stored, with_digest=stored.bytes < _SMALL_BYTES)
    if stored.bytes < _SMALL_BYTES:
        return
    status = path.stat()
    proof = f"{_boot()} {stamp(status)} {stored.blake3}\n".encode()
    may_be_noted = is_settled(status)
    with _locked_note(f"{status.st_dev}-{status.st_ino}") as note:
        if note is not None and os.pread(note, len(proof), 0) == proof:
            return
        check_file(path, stored, with_digest=True, threads=min(os.cpu_count() or 1, _MOST_THREADS))
        if note is not None and may_be_noted:
            with suppress(OSError):
                os.pwrite(note, proof, 0)


@cache
def _boot() -> str:
    """Return a name for this node since its last start."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text("ascii").strip()
    except OSError:
        return os.uname().nodename


@contextmanager
def _locked_note(name: str) -> Iterator[int | None]:
    """Yield a note's descriptor, or None where no note can be kept. Other processes wait for it."""
    try:
        note = os.open(_note_folder() / name, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError:
        note = None
    if note is None:
        yield None
        return
    try:
        with suppress(OSError):  # without locks, two processes may both read the file
            fcntl.flock(note, fcntl.LOCK_EX)
        yield note
    finally:
        with suppress(OSError):
            fcntl.flock(note, fcntl.LOCK_UN)  # closing is not enough if a thread has forked
        os.close(note)


def _note_folder() -> Path:
    folder = Path(tempfile.gettempdir(), f"corpusmill-checked-{os.geteuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode):
        raise PermissionError(f"{folder} belongs to another user")
    return folder
