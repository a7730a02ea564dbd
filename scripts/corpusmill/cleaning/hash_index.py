"""Hashes of the test rows' sentences and runs of words, arranged to be looked up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corpusmill.arrays import joined_fields, positions_in
from loaders.format.columns import Array

_ANCHORS_PER_WORD = 3  # of the filter: about one text position in a hundred passes it in vain


@dataclass(frozen=True)
class HashIndex:
    """Hashes of sentences or of runs of words, each with a row that has it. Each array is [n]."""

    hashes: Array  # uint64
    ids: Array  # of those rows
    places: Array

    @classmethod
    def merged(cls, parts: "Sequence[HashIndex]") -> "HashIndex":
        """Return them sorted, with each hash once, and for it the first row that has it."""
        none = cls(np.empty(0, np.uint64), np.empty(0, np.int64), np.empty(0, np.int64))
        hashes, ids, places = joined_fields([none, *parts])
        order = np.lexsort((ids, hashes))
        order = order[np.unique(hashes[order], return_index=True)[1]]
        return cls(hashes[order], ids[order], places[order])

    def find(self, hashes: Array) -> Array:
        """int64: the position of each, or -1."""
        return positions_in(self.hashes, hashes)


@dataclass(frozen=True)
class WordRunIndex:
    """The runs of words, with what finds them wherever they start: see `find_runs`."""

    known: HashIndex
    anchors: Array  # uint64, sorted
    sizes: Array  # uint64, by anchor
    distinct_sizes: Array
    bits: Array  # uint64

    @classmethod
    def of(cls, known: HashIndex, anchors: Array, sizes: Array) -> "WordRunIndex":
        order = np.lexsort((sizes, anchors))
        anchors, sizes = anchors[order], sizes[order]
        is_new = np.ones(len(order), bool)
        is_new[1:] = (anchors[1:] != anchors[:-1]) | (sizes[1:] != sizes[:-1])
        anchors, sizes = anchors[is_new], sizes[is_new]
        bits = np.zeros(1 << (len(anchors) // _ANCHORS_PER_WORD).bit_length(), np.uint64)
        two = 1 << (anchors >> 58) | 1 << (anchors << 6 >> 58)
        np.bitwise_or.at(bits, anchors % len(bits), two)
        return cls(known, anchors, sizes, np.unique(sizes), bits)
