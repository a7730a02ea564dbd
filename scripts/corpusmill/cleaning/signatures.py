"""MinHash signatures: the keys that bring likely copies together, and the test that they are."""

import numpy as np

from loaders.format.columns import Array

WORDS = 16  # of 64 bits in a signature: a byte for each of 128 minima
_LEAST_RECALL = 0.9  # of the bands, for two rows right at the threshold
_ODD = np.uint64(0xD6E8FEB86659FD93)


def band_size(threshold: float, hashes: int = 8 * WORDS) -> int:
    """The most minima in a band, and so the fewest comparisons, that still finds enough."""
    sizes = range(1, hashes + 1)
    return max(r for r in sizes if 1 - (1 - threshold**r) ** (hashes // r) >= _LEAST_RECALL)


def combined(values: Array, salt: Array | np.uint64) -> Array:
    """uint64: a hash of the last axis."""
    places = np.arange(1, values.shape[-1] + 1, dtype=np.uint64)
    return _mixed(values.astype(np.uint64, copy=False) @ (_mixed(places) | np.uint64(1)) + salt)


def band_keys(minima: Array, size: int, salt: np.uint64) -> Array:
    """uint64 [rows, bands]."""
    bands = minima.shape[1] // size
    values = minima[:, : bands * size].reshape(len(minima), bands, size)
    return combined(values, _mixed(np.arange(1, bands + 1, dtype=np.uint64) + salt))


def signatures(minima: Array) -> Array:
    """uint64 [rows, WORDS]."""
    return ((minima * np.uint32(0x9E3779B1)) >> np.uint32(24)).astype(np.uint8).view(np.uint64)


def similarity(first: Array, second: Array) -> Array:
    """float64 [rows]: about the Jaccard index of the rows that have these signatures."""
    equal = (first ^ second).view(np.uint8) == 0
    return np.asarray(np.bitwise_count(equal.view(np.uint64)).sum(1) / equal.shape[1])


def _mixed(values: Array) -> Array:
    for _ in range(2):
        values = (values ^ values >> np.uint64(32)) * _ODD
    return np.asarray(values ^ values >> np.uint64(32))
