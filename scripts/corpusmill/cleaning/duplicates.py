"""Finding the rows that repeat an earlier one, by keys of 128 bits."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpusmill.arrays import text_hashes
from corpusmill.config.clean import Dedup
from loaders.format.columns import Array
from loaders.format.schema import SOURCE, TARGET

_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class RowKeys:
    """Each array is [rows]."""

    high: Array  # uint64
    low: Array  # uint64
    rows: Array  # int64: which row has the key. Of equal keys, the lowest is the original

    def __getitem__(self, index: Array | slice) -> "RowKeys":
        return RowKeys(self.high[index], self.low[index], self.rows[index])

    def originals_and_repeats(self) -> "tuple[RowKeys, Array]":
        """The distinct keys in ascending order, and the rows that repeat one of them."""
        order, repeated = self._sorted()
        return self[order[~repeated]], self.rows[order[repeated]]

    def repeats(self) -> Array:
        order, repeated = self._sorted()
        return self.rows[order[repeated]]

    def _sorted(self) -> tuple[Array, Array]:
        """The order by key and row, and in that order whether a key equals the one before."""
        order = np.argsort(self.high)
        tied = np.flatnonzero(np.diff(self.high[order]) == 0)
        spots = np.union1d(tied, tied + 1)  # only these need the slower sort by three keys
        close = self[order[spots]]
        order[spots] = order[spots][np.lexsort((close.rows, close.low, close.high))]
        repeated = np.zeros(len(order), bool)
        repeated[tied + 1] = self.low[order[tied]] == self.low[order[tied + 1]]
        return order, repeated


def row_keys(
    dedup: Dedup, texts: Mapping[str, pa.Array], hashes: Mapping[str, Array], langs: str
) -> Array:
    """uint64 [rows, 2], from each side's hashes. Rows of other languages never repeat these."""
    compared = list(hashes.values())
    if dedup.side == TARGET:
        compared = [hashes[TARGET]]
    elif dedup.side == SOURCE:  # rows without a source repeat each other only by their targets
        has_none = texts[SOURCE].is_null().to_numpy(zero_copy_only=False)
        compared = [hashes[SOURCE], hashes[TARGET] * has_none[:, None]]
    key = text_hashes(pa.array([langs], pa.large_string()))
    for side in compared:
        key = key * _ODD + side
    return key
