"""Putting rows together."""

import numpy as np
import pyarrow as pa

from corpusmill.arrays import to_lists, to_ragged
from loaders.format.columns import Array, Ragged


def joined_rows(parts: list[Ragged]) -> Ragged:
    if len(parts) < 2:
        return parts[0] if parts else Ragged.from_rows([])
    lengths = np.concatenate([np.diff(part.offsets) for part in parts])
    return Ragged.from_lengths(np.concatenate([part.values for part in parts]), lengths)


def replaced_rows(rows: Ragged, is_replaced: Array, new: Ragged) -> Ragged:
    places = np.arange(len(rows))
    places[is_replaced] = len(rows) + np.arange(len(new))
    new = Ragged(new.values.astype(rows.values.dtype, copy=False), new.offsets)
    return to_ragged(pa.concat_arrays([to_lists(rows), to_lists(new)]).take(places))
