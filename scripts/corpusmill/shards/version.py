"""The first line of what `publish` writes: a version."""

from pathlib import Path


def version_in(path: Path) -> str:
    with path.open("rb") as file:
        return file.readline().decode("ascii", "replace").strip()
