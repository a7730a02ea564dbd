"""An artifact's ids in one array, as the peers and the checks take them."""

from pathlib import Path

import numpy as np

from loaders.format.columns import Ragged
from loaders.format.manifest import Manifest
from loaders.format.segments import each_segment, open_rows


def joined_ids(artifact: Path, column: str, split: str = "train") -> Ragged:
    rows = open_rows(artifact, Manifest.read(artifact), split)
    parts = [segment.ids[column] for segment in each_segment(rows)]
    values = np.concatenate([part.values[part.offsets[0] : part.offsets[-1]] for part in parts])
    return Ragged.from_lengths(values, np.concatenate([np.diff(part.offsets) for part in parts]))
