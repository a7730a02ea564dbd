"""A loader's `temperature` and `weights`: how many rows each group gives to an epoch."""

import numpy as np

from loaders.format.columns import Array


def quotas(counts: Array, pairs: Array, weights: Array, temperature: float) -> Array:
    """Return the rows that each group gives to an epoch, in all as many as there are.

    Each argument is by group; `pairs` numbers the groups' pairs.
    """
    weighted = counts * (weights / weights[counts > 0].max())
    by_pair = np.bincount(pairs, weighted)
    shares = np.where(by_pair > 0, (by_pair / by_pair.max()) ** (1 / temperature), 0)
    result = np.zeros_like(counts)
    for pair, quota in enumerate(_apportion(int(counts.sum()), shares)):
        if quota:
            result[pairs == pair] = _apportion(quota, weighted[pairs == pair])
    return result


def apportioned(total: int, quota: Array) -> Array:
    """Return so many rows, by group, in the proportions of a quota."""
    return np.array(_apportion(total, quota)) if total else np.zeros_like(quota)


def _apportion(total: int, shares: Array) -> list[int]:
    # Rounded first, since the last bits of a power differ between machines.
    parts = [round(share * 2**36) for share in (shares / shares.max()).tolist()]
    whole, rests = zip(*(divmod(total * part, sum(parts)) for part in parts), strict=True)
    lucky = sorted(range(len(parts)), key=lambda i: -rests[i])[: total - sum(whole)]
    return [count + (i in lucky) for i, count in enumerate(whole)]
