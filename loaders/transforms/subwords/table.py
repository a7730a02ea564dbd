"""A hash table that is asked for many keys at once."""

import numpy as np

from loaders.format.columns import Array

ABSENT = -1

_ODD = np.uint64(0x9E3779B97F4A7C15)


def pair_keys(left: Array, right: Array) -> Array:
    """Return one uint64 for each pair of numbers from 0 up to 2**31."""
    keys: Array = (left.astype(np.int64) << 32 | right).view(np.uint64)
    return keys


class KeyTable:
    """Finds the number of each of some different uint64 keys, by linear probing."""

    def __init__(self, keys: Array) -> None:
        bits = (4 * len(keys) + 4).bit_length()
        self._shift, self._mask = np.uint64(64 - bits), 2**bits - 1
        self._keys = np.append(keys, np.uint64(0))  # an empty slot reads the last
        self._numbers = np.full(2**bits, ABSENT, np.int32)
        waiting, slots = np.arange(len(keys)), self._slots(keys)
        while len(waiting):
            is_free = self._numbers[slots] == ABSENT
            self._numbers[slots[is_free]] = waiting[is_free]
            is_left = self._numbers[slots] != waiting
            waiting, slots = waiting[is_left], slots[is_left] + 1 & self._mask

    def find(self, keys: Array) -> Array:
        """Return each key's place among the table's keys, or ABSENT."""
        slots = self._slots(keys)
        found: Array = self._numbers.take(slots)
        others = np.flatnonzero((self._keys.take(found) != keys) & (found != ABSENT))
        slots = slots[others]
        while len(others):
            slots = slots + 1 & self._mask
            found[others] = numbers = self._numbers.take(slots)
            is_other = (self._keys.take(numbers) != keys[others]) & (numbers != ABSENT)
            others, slots = others[is_other], slots[is_other]
        return found

    def _slots(self, keys: Array) -> Array:
        slots: Array = (keys * _ODD >> self._shift).view(np.int64)
        return slots
