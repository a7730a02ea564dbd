"""Making files cold, and counting what a process reads from the disk."""

import os
from pathlib import Path


def bytes_read() -> int:
    fields = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(fields["read_bytes"])


def make_cold(folder: Path) -> None:
    """Take its files out of the page cache. No process may have them mapped."""
    os.sync()
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
