"""`corpusmill verify`."""

import os
from pathlib import Path

from corpusmill.formatting import counted, size
from corpusmill.store.record import stored_bytes
from loaders.errors import InputError
from loaders.format.manifest import Manifest, Stored, damaged, fault_of
from loaders.format.reference import versions


def verify(folder: Path) -> str:
    """Read every byte. Unlike the check on loading, it goes on to name all the damaged files."""
    manifest = Manifest.read(folder)
    if folder.name != manifest.version and folder.name in versions(folder.parent):
        raise damaged(folder, f"holds version {manifest.version}")
    faults = [
        f"{folder / name} {fault}."
        for name, stored in manifest.files.items()
        if (fault := _fault(folder / name, stored))
    ]
    if faults:
        cure = "Restore the artifact from a copy, or delete its folder and build again."
        raise InputError("\n".join([*faults, cure]))
    total = size(stored_bytes(manifest))
    return f"{folder} is intact: {counted(len(manifest.files), 'file')}, {total}"


def _fault(path: Path, stored: Stored) -> str | None:
    try:
        return fault_of(path, stored, with_digest=True, threads=min(os.cpu_count() or 1, 8))
    except OSError as error:
        return f"cannot be read: {error.strerror}"
