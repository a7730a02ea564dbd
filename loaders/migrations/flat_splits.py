"""The flat splits of formats 1 and 2, presented in place as one segment for each group.

A flat split is a folder with one .npy file for each array, under the names that a segment's arrays
have. Its rows lie group by group. Its `order` counts from the split's first row, and its `file`
from the corpus's first file. The folder of its dropped rows is alike, and its `reason` indexes the
manifest's reasons.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from loaders.format.columns import Array
from loaders.format.manifest import DROPPED, SPLITS, Manifest
from loaders.format.rows import Dropped, Matched, Rows, StoredArrays


def flat_rows(artifact: Path, manifest: Manifest, split: str) -> Rows | None:
    """Return the split's rows if it is flat. All its files stay mapped, so they are at hand."""
    arrays = _arrays(artifact, manifest, f"{SPLITS}/{split}")
    return None if arrays is None else arrays.rows()


def flat_dropped(artifact: Path, manifest: Manifest, split: str) -> Iterator[Dropped]:
    """Yield the dropped rows of each group, if the split is flat and has any."""
    arrays = _arrays(artifact, manifest, f"{DROPPED}/{split}")
    if arrays is None:
        return
    dropped, first = arrays.dropped(arrays.array("group.npy")), 0
    for account in manifest.splits[split]:
        end = first + account.read - account.kept
        if first < end:
            yield _between(dropped, first, end)
        first = end


def _arrays(artifact: Path, manifest: Manifest, folder: str) -> StoredArrays | None:
    def find(file: str) -> Array | None:
        if f"{folder}/{file}" not in manifest.files:
            return None
        # A plain view of the map: np.memmap's hooks would cost more than a small gather.
        return np.asarray(np.load(artifact / folder / file, "r", allow_pickle=False))

    is_flat = f"{folder}/line.npy" in manifest.files
    return StoredArrays(manifest.row_schema, find) if is_flat else None


def _between(dropped: Dropped, first: int, end: int) -> Dropped:
    rows, matched = slice(first, end), dropped.matched
    if matched is not None:
        matched = Matched(matched.source[rows], matched.file[rows], matched.line[rows])
    return replace(
        dropped,
        text={name: column.between(first, end) for name, column in dropped.text.items()},
        fields={name: column.between(first, end) for name, column in dropped.fields.items()},
        group=dropped.group[rows],
        file=dropped.file[rows],
        line=dropped.line[rows],
        reason=dropped.reason[rows],
        matched=matched,
        repeat=None if dropped.repeat is None else dropped.repeat[rows],
    )
