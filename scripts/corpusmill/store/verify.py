"""`corpusmill verify`."""

import os
from pathlib import Path

from corpusmill.formatting import counted, size
from loaders.errors import InputError
from loaders.format.manifest import Manifest, Stored, damaged, digest
from loaders.format.reference import versions


def verify(folder: Path) -> str:
    """Read every byte. Unlike the check on loading, it goes on to name all the damaged files."""
    manifest = Manifest.read(folder)
    if folder.name != manifest.version and folder.name in versions(folder.parent):
        raise damaged(folder, f"holds version {manifest.version}")
    faults = [
        f"{folder / name} {fault}"
        for name, stored in manifest.files.items()
        if (fault := _fault(folder / name, stored))
    ]
    if faults:
        cure = "Restore the artifact from a copy, or delete its folder and build again."
        raise InputError("\n".join([*faults, cure]))
    total = size(sum(stored.bytes for stored in manifest.files.values()))
    return f"{folder} is intact: {counted(len(manifest.files), 'file')}, {total}"


def _fault(path: Path, stored: Stored) -> str | None:
    try:
        if (found := path.stat().st_size) != stored.bytes:
            return f"has {found:,} bytes, not {stored.bytes:,}."
        if digest(path, min(os.cpu_count() or 1, 8)) != stored.blake3:
            return "is damaged: its digest is not the manifest's."
    except FileNotFoundError:
        return "is missing."
    except OSError as error:
        return f"cannot be read: {error.strerror}."
    return None
