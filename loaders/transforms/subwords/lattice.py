"""Unigram sampling. Each distinct word's cuts are weighed once, and each use of it draws one."""

import numpy as np

from loaders.format.columns import Array, Gathered
from loaders.plans.keys import keys_for
from loaders.plans.runs import edges_of, expand, numbered
from loaders.transforms.chance import rekeyed
from loaders.transforms.pieces_of_rows import flat, taken
from loaders.transforms.subwords.merges import INSIDE
from loaders.transforms.subwords.table import KeyTable

_BASE = np.uint64(0xD6E8FEB86659FD93)
_IMPOSSIBLE = -1e30  # the logarithm of no chance


class Lattice:
    """A cut's chance is in proportion to that of its pieces together, to the power `alpha`."""

    def __init__(self, symbols: Gathered, scores: Array, usable: Array) -> None:
        """Each piece has its symbols, and the logarithm of its chance as its score."""
        pieces = np.flatnonzero(usable & (symbols.lengths > 0))
        spelled = taken(symbols, pieces)
        self._longest = int(spelled.lengths.max())
        self._table = KeyTable(_hashes(flat(spelled), spelled.lengths))
        self._pieces, self._scores = np.append(pieces, INSIDE), np.append(scores[pieces], 0)

    def may_change(self, sizes: Array, pieces: Array, keys: Array, alpha: float) -> Array:
        return sizes > 1

    def cut(self, symbols: Array, sizes: Array, keys: Array, alpha: float) -> Array:
        """Return the piece that starts at each symbol of words that lie end to end, or INSIDE."""
        edges = edges_of(sizes)
        _, firsts, kinds = np.unique(_hashes(symbols, sizes), True, True)
        distinct = symbols[expand(edges[firsts], sizes[firsts])]
        choices, chances = self._weighed(distinct, sizes[firsts], alpha)

        pieces = np.full(len(symbols), INSIDE, np.int32)
        places, ends, step = edges[:-1], edges[1:], 0
        shifts = edges_of(sizes[firsts])[kinds] - places  # from each word to its distinct one
        while len(places):
            fractions = (rekeyed(keys, step) >> np.uint64(40)).astype(np.float32) / 2**24
            at = places + shifts
            lengths = (chances.take(at, axis=0) > fractions[:, None]).argmax(axis=1)
            pieces[places] = choices[at, lengths]
            places, step = places + lengths + 1, step + 1
            going = np.flatnonzero(places < ends)
            places, ends, shifts, keys = places[going], ends[going], shifts[going], keys[going]
        return pieces

    def _weighed(self, symbols: Array, sizes: Array, alpha: float) -> tuple[Array, Array]:
        """Return the piece of each length that starts at each symbol, and their summed chances.

        Both are [symbols, longest piece]. Words are read from their ends, the longest first.
        """
        choices = np.empty((len(symbols), self._longest), np.int32)
        chances = np.ones(choices.shape, np.float32)
        order = np.argsort(-sizes)
        ends, sizes, codes = sizes.cumsum()[order], sizes[order], keys_for(1, symbols)
        # By length: the hash of each piece that may start here, and the weight of all after it.
        hashes, later = np.zeros((0, len(sizes)), np.uint64), np.zeros((1, len(sizes)))
        for distance in range(1, sizes[0] + 1):
            count = np.count_nonzero(sizes >= distance)
            places = ends[:count] - distance
            shorter = hashes[: self._longest - 1, :count]
            hashes = codes[places] + np.vstack([np.zeros(count, np.uint64), shorter * _BASE])
            later = later[: self._longest, :count]
            found = self._table.find(hashes.ravel()).reshape(hashes.shape)
            weights = np.where(found < 0, _IMPOSSIBLE, alpha * self._scores[found] + later)
            highest = weights.max(axis=0)
            summed = np.exp(weights - highest).cumsum(axis=0)
            choices[places, : len(found)] = self._pieces[found].T
            chances[places, : len(found)] = (summed / summed[-1]).T
            later = np.vstack([highest + np.log(summed[-1]), later])
        return choices, chances


def _hashes(symbols: Array, sizes: Array) -> Array:
    """Return the sum of each word's hashed symbols, times rising powers of a base."""
    powers = np.append(np.uint64(1), np.full(sizes.max(), _BASE).cumprod())
    terms = keys_for(1, symbols) * powers[numbered(sizes)]
    return np.asarray(np.add.reduceat(terms, edges_of(sizes)[:-1]))
