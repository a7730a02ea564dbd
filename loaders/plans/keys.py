"""Randomness as a function of a key, in integer arithmetic that no library release can change.

Saved states rest on these functions, so they are frozen.
"""

from dataclasses import KW_ONLY, dataclass
from hashlib import blake2b

import numpy as np

from loaders.format.columns import Array

_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)
_ROUNDS = 3


def derive(*parts: int | str) -> int:
    """Return a 64-bit key from a seed, an epoch and the name of its use."""
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=8).digest(), "little")


def draw_key(seed: int, epoch: int, train: bool, use: str) -> int:
    """Return the key of a builder's random draws. Evaluation has the same in every epoch."""
    return derive(seed, epoch if train else 0, use)


@dataclass(frozen=True)
class Keys:
    """The keys with which one window of a source is laid out in one epoch.

    A batch of a mix may have the end of a source's pass and the start of its next. Two things keep
    a row from being in both. With `in_halves`, a layout gives the same half of a window's text
    first in every epoch, so half of all its rows come between a row and its return. Where that is
    less than a batch, `is_lasting` makes the whole order the same in every epoch.
    """

    seed: int
    epoch: int
    window: int = 0
    _: KW_ONLY
    in_halves: bool = False
    is_lasting: bool = False

    def of(self, use: str) -> int:
        if self.is_lasting:
            return self.lasting(use)
        return derive(self.seed, self.epoch, self.window, use)

    def lasting(self, use: str) -> int:
        """Return a key that is the same in every epoch."""
        return derive(self.seed, self.window, use)


def scramble(values: Array) -> Array:
    """Hash uint64 values in place, and return them. The high bits are the best."""
    values *= _ODD[0]
    values ^= values >> _HALF
    values *= _ODD[1]
    return values


def keys_for(key: int | Array, numbers: Array) -> Array:
    """Return an independent uint64 key for each number."""
    keys = scramble(numbers.astype(np.uint64) + np.uint64(key))
    keys ^= keys >> _HALF
    return keys


def keys_along(keys: Array, counts: Array) -> Array:
    """Return a uint32 for each of the first `counts` numbers under each key, end to end.

    This runs once per token, where 32 bits are several times faster than 64.
    """
    firsts = (counts.cumsum() - counts).astype(np.uint32)
    values: Array = (keys.astype(np.uint32) - firsts).repeat(counts)
    values += np.arange(len(values), dtype=np.uint32)
    values *= np.uint32(0x9E3779B1)
    values ^= values >> np.uint32(15)
    values *= np.uint32(0x85EBCA6B)
    return values


def below(keys: Array, limit: int | Array) -> Array:
    """Return an int64 from 0 up to `limit` for each key."""
    drawn: Array = (keys >> np.uint64(1)).view(np.int64) % limit
    return drawn


def uniform(keys: Array) -> Array:
    """Return a float from 0 up to 1 for each key."""
    fractions: Array = (keys >> np.uint64(11)).view(np.int64) * 2.0**-53
    return fractions


def permute(indices: Array, size: int | Array, key: int | Array) -> Array:
    """Return where the key's permutation of range(size) sends each index.

    It is computed, never stored.
    The indices lie on a near-square grid whose last line may be short. Each round turns every
    line, then every column, by a keyed amount. A turn is one-to-one whatever its length, so
    nothing lands outside and has to be retried, and each index may have its own size and key.
    """
    bits = (np.frexp(size)[1] >> 1).astype(np.uint64)
    sizes, keys, width = np.uint64(size), np.uint64(key), np.uint64(1) << bits
    line: Array = indices.astype(np.uint64) >> bits
    column: Array = indices.astype(np.uint64) - (line << bits)
    padded = sizes + (width - np.uint64(1))
    for turn in range(_ROUNDS):
        column += _amount(line, keys, 2 * turn)
        column %= np.minimum(width, sizes - (line << bits))
        line += _amount(column, keys, 2 * turn + 1)
        line %= (padded - column) >> bits
    moved: Array = ((line << bits) | column).view(np.int64)
    return moved


def unpermute(moved: Array, size: int | Array, key: int | Array) -> Array:
    """Return the index that `permute` sends to each of these. It undoes the turns, last first."""
    bits = (np.frexp(size)[1] >> 1).astype(np.uint64)
    sizes, keys, width = np.uint64(size), np.uint64(key), np.uint64(1) << bits
    line: Array = moved.astype(np.uint64) >> bits
    column: Array = moved.astype(np.uint64) - (line << bits)
    for turn in reversed(range(_ROUNDS)):
        lines = (sizes + (width - np.uint64(1)) - column) >> bits
        line = (line + lines - _amount(column, keys, 2 * turn + 1) % lines) % lines
        columns = np.minimum(width, sizes - (line << bits))
        column = (column + columns - _amount(line, keys, 2 * turn) % columns) % columns
    indices: Array = ((line << bits) | column).view(np.int64)
    return indices


def _amount(values: Array, keys: np.uint64 | Array, turn: int) -> Array:
    hashed = values + np.uint64(turn << 40)
    hashed ^= keys
    scramble(hashed)
    hashed >>= np.uint64(24)
    return hashed
