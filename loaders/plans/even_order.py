"""A keyed order in which every stretch is spread evenly over all that is ordered.

Over batches that lie by length, any stretch of it therefore has the mean length, which keeps a
mix's shares of tokens steady. A random order would stray by the square root of the stretch.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import below, derive, keys_for

_CANDIDATES = 48


def spread(indices: Array, size: int, key: int) -> Array:
    """Return where the key's order of range(size) sends each index: a stride round a ring."""
    return _strides(indices, _stride(size, key), derive(key, "first") % size, size)


def unspread(moved: Array, size: int, key: int) -> Array:
    """Return the index that `spread` sends to each of these."""
    inverse = pow(_stride(size, key), -1, size)
    return _strides(moved, inverse, -derive(key, "first") * inverse % size, size)


def _strides(counts: Array, stride: int, first: int, size: int) -> Array:
    """Return (first + count * stride) % size for each count."""
    # The product may wrap round in 64 bits. Less nearly all its laps of the ring, it is exact.
    laps = (counts * (stride / size)).astype(np.int64)
    moved: Array = (counts * stride - laps * size + first) % size
    return moved


def in_halves(
    order: Callable[[Array, int, int], Array], indices: Array, size: int, key: int
) -> Array:
    """Return an order like `spread` or `permute`, but with all even numbers before the odd ones."""
    evens, moved = (size + 1) // 2, np.empty_like(indices)
    for parity, count in enumerate([evens, size - evens]):
        if len(half := np.flatnonzero((indices >= evens) == parity)):
            within = order(indices[half] - parity * evens, count, derive(key, parity))
            moved[half] = 2 * within + parity
    return moved


def out_of_halves(
    undo: Callable[[Array, int, int], Array], moved: Array, size: int, key: int
) -> Array:
    """Return the index that `in_halves` sends to each of these, given its order's inverse."""
    evens, indices = (size + 1) // 2, np.empty_like(moved)
    for parity, count in enumerate([evens, size - evens]):
        if len(half := np.flatnonzero(moved % 2 == parity)):
            indices[half] = parity * evens + undo(moved[half] // 2, count, derive(key, parity))
    return indices


@lru_cache(1024)
def _stride(size: int, key: int) -> int:
    candidates = below(keys_for(key, np.arange(_CANDIDATES)), size).tolist()
    coprime = [stride for stride in candidates if math.gcd(stride, size) == 1]
    return min([*coprime, 1], key=lambda stride: _unevenness(stride, size))


def _unevenness(stride: int, size: int) -> int:
    """Return the sum of the continued fraction's terms, which bounds any stretch's unevenness."""
    total = 0
    while stride:
        total, size, stride = total + size // stride, stride, size % stride
    return total
