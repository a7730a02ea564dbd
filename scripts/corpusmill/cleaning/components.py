"""Connected components, in whole-array steps."""

import numpy as np

from loaders.format.columns import Array


def lowest_connected(count: int, first: Array, second: Array) -> Array:
    """int64 [count]: the lowest node of each node's component, from the two ends of each edge."""
    lowest = np.arange(count)
    while len(first):
        np.minimum.at(lowest, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(further := lowest[lowest], lowest):
            lowest = further
        first, second = lowest[first], lowest[second]
        first, second = first[first != second], second[first != second]
    return lowest
