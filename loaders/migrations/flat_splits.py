"""The flat splits of formats 1 and 2, presented in place as one segment for each group.

A flat split is a folder with one .npy file for each array, under the names that a segment's arrays
have. Its rows lie group by group. Its `order` counts from the split's first row, and its `file`
from the corpus's first file. The folder of its dropped rows is alike, and its `reason` indexes the
manifest's reasons.
"""

from collections.abc import Iterator
from pathlib import Path

from loaders.format.manifest import DROPPED, SPLITS, Manifest
from loaders.format.mapping import map_array
from loaders.format.resident import ResidentSegments
from loaders.format.rows import Dropped, StoredArrays


def flat_segments(artifact: Path, manifest: Manifest, split: str) -> ResidentSegments | None:
    """Return the split's segments if it is flat. All its files stay mapped."""
    stored = _arrays(artifact, manifest, f"{SPLITS}/{split}")
    return None if stored is None else ResidentSegments(stored)


def flat_dropped(artifact: Path, manifest: Manifest, split: str) -> Iterator[Dropped]:
    """Yield the dropped rows of each group, if the split is flat and has any."""
    stored, first = _arrays(artifact, manifest, f"{DROPPED}/{split}"), 0
    if stored is None:
        return
    for account in manifest.splits[split]:
        end = first + account.read - account.kept
        if first < end:
            of_group = stored.between(first, end)
            yield of_group.dropped(of_group.arrays["group.npy"])
        first = end


def _arrays(artifact: Path, manifest: Manifest, folder: str) -> StoredArrays | None:
    if f"{folder}/line.npy" not in manifest.files:
        return None
    paths = (artifact / name for name in manifest.other_files if name.startswith(f"{folder}/"))
    return StoredArrays(manifest.row_schema, {path.name: map_array(path) for path in paths})
