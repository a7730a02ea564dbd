"""The one place where a corpus's file is opened."""

from io import BufferedReader
from pathlib import Path


def open_file(path: Path) -> BufferedReader:
    """Return a seekable stream of the bytes as they are stored. `streams.opened` decompresses."""
    return path.open("rb")
