"""The `alignment` score: how well a pair's sides explain each other, by a model of its corpus.

The model is IBM's first, in both directions at once, with a liking for the diagonal and for equal
words. A pair's score is the log likelihood ratio, per word, of its less well explained side: given
the other side, against by chance. Unequal lengths and numbers without a match lower it.

- A word is its first five letters, without case or accents, so inflected forms share their counts.
  Numbers and signs are words too.
- Each Han character is a word, and in Thai and its like any two letters in a row are, so no word
  list is needed.
- A pair of the sample is in it once, and is scored without its own counts, so a bad pair cannot
  vouch for itself.
- Of a long pair, the same share of each side is read, which bounds the time for a pair.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import to_numpy
from corpusmill.cleaning import alignment_kernels as kernels
from corpusmill.cleaning.alignment_words import MOST_WORDS, SHAPES, PairWords
from loaders.format.columns import Array

SAMPLE_ROWS, SAMPLE_BYTES = 200_000, 2**24

_MOST_LINKS = 2**25  # the sample ends before its pairs have more. Each takes 6 bytes
_BLOCK_ROWS = 8192
_ROUNDS = 4
# Taken from each cell's count between rounds, so that no pair's words explain only each other.
_DISCOUNT = 0.8
_RARE = 3  # words that the sample has at most so often show how a shape is copied
_LENGTH_COST, _NUMBER_COST = 4.0, 3.0


@dataclass(frozen=True)
class AlignmentModel:
    """The arrays named `keys` are hash tables, in which 0 is an empty slot."""

    pair_keys: Array  # int64: the pairs that it learnt from
    word_keys: Array  # int64: a word's hash, plus 1 in a target
    word_ids: Array  # int64, by slot of word_keys
    seen: Array  # float64, by id: how often the sample has the word
    linked: Array  # float64, by id: how often it had a partner
    earlier_linked: Array  # the same, a round earlier
    partners: Array  # int64, by id: bit n is set if it has a cell with an id that is n modulo 64
    cell_keys: Array  # int64: a source word's id in the high half, and a target word's in the low
    counts: Array  # float32, by slot of cell_keys
    earlier_counts: Array
    copied: Array  # float64 [2 * SHAPES]: the share of a side's rare words that the other has too
    totals: Array  # float64 [2]: each side's words
    length_ratio: Array  # float64 [1]: the usual one, of a target's characters to its source's

    def score(self, source: pa.Array, target: pa.Array) -> Array:
        """float64 [rows]: near or below 0 for unrelated sides, and NaN where one has no word."""
        blocks = (slice(start, start + _BLOCK_ROWS) for start in range(0, len(source), _BLOCK_ROWS))
        return np.concatenate([[], *(self._score(source[rows], target[rows]) for rows in blocks)])

    def _score(self, source: pa.Array, target: pa.Array) -> Array:
        words = PairWords.of(source, target)
        found = np.zeros((len(source), 4))
        kernels.weigh_pairs(
            words.hashes,
            words.shapes,
            words.offsets,
            self.word_ids[_slots(self.word_keys, words.hashes + words.sides)],
            self.pair_keys[_slots(self.pair_keys, words.keys)] != 0,
            self.cell_keys,
            self.partners,
            self.earlier_counts,
            self.counts,
            self.seen,
            self.earlier_linked,
            self.linked,
            self.copied,
            self.totals,
            np.empty(MOST_WORDS**2 + 1, np.uint16),
            *_scratch(),
            np.empty((MOST_WORDS, 2 * MOST_WORDS)),
            found,
        )
        # For each word of the side that is explained worse. The constants added to the divisors
        # keep a short pair, which shows little, from either extreme.
        evidence = (found[:, :2] / (words.sizes + 2)).min(1)
        expected, chars = _chars(source) * self.length_ratio, _chars(target)
        doubt = _LENGTH_COST * abs(expected - chars) / (expected + chars + 10)
        doubt += _NUMBER_COST * found[:, 3] / (found[:, 2] + 1)
        # Doubt takes evidence away, but never puts a related pair below an unrelated one.
        scores = np.where(evidence > 0, evidence / (1 + doubt), evidence)
        return np.where(words.sizes.all(1), scores, np.nan)


def learn(source: pa.Array, target: pa.Array) -> AlignmentModel:
    """The result depends on the pairs' order. Where they are too many, the first ones are used."""
    words = PairWords.of(source, target)
    rows = np.sort(np.unique(words.keys, return_index=True)[1])
    rows = rows[words.sizes[rows].all(1)]
    rows = rows[words.sizes[rows].prod(1).cumsum() <= _MOST_LINKS]
    words = words.take(rows)

    coded = pa.array(words.hashes + words.sides).dictionary_encode()
    codes = to_numpy(coded.indices)
    times = np.bincount(codes)
    is_known = times > 1
    ids = (is_known.cumsum() * is_known)[codes]
    seen = np.r_[0.0, times[is_known]]
    word_keys, slots = _table(to_numpy(coded.dictionary)[is_known])

    keys, link_starts, cells = _cells(words, ids, len(seen))
    places, counts = np.empty(len(cells), np.uint16), np.zeros(len(keys), np.float32)
    is_copied = np.zeros(len(ids), bool)
    kernels.first_links(words.hashes, words.offsets, link_starts, cells, places, counts, is_copied)
    is_rare = times[codes] <= _RARE
    shapes = (words.sides * SHAPES + words.shapes)[is_rare]
    copies = np.bincount(shapes[is_copied[is_rare]], minlength=2 * SHAPES)
    copied = (copies + 1) / (np.bincount(shapes, minlength=2 * SHAPES) + 2)

    totals, linked = words.sizes.sum(0) + 1.0, seen * 0.8
    for number in range(_ROUNDS):
        earlier_counts = np.maximum(counts - np.float32(_DISCOUNT if number else 0), 0)
        earlier_counts[kernels.NO_CELL] = 0
        earlier_linked, counts, linked = linked, np.zeros_like(counts), np.zeros_like(linked)
        kernels.count_links(
            *(words.hashes, words.shapes, words.offsets, ids, link_starts, cells, places),
            *(earlier_counts, seen, earlier_linked, copied, totals, counts, linked, *_scratch()),
        )
        linked[0] = 0

    kept = np.flatnonzero(earlier_counts)
    cell_keys, cell_slots = _table(keys[kept])
    partners = np.zeros(len(seen), np.int64)
    np.bitwise_or.at(partners, keys[kept] >> 32, 1 << (keys[kept] & 63))
    ratios = _chars(target)[rows] / _chars(source)[rows]
    return AlignmentModel(
        pair_keys=_table(words.keys)[0],
        word_keys=word_keys,
        word_ids=_placed(np.arange(1, len(seen)), slots, word_keys),
        seen=seen,
        linked=linked,
        earlier_linked=earlier_linked,
        partners=partners,
        cell_keys=cell_keys,
        counts=_placed(counts[kept], cell_slots, cell_keys),
        earlier_counts=_placed(earlier_counts[kept], cell_slots, cell_keys),
        copied=copied,
        totals=totals,
        length_ratio=np.array([np.median(ratios) if len(rows) else 1.0]),
    )


def _cells(words: PairWords, ids: Array, known: int) -> tuple[Array, Array, Array]:
    """Each cell's key; where each pair's matrix of sources by targets starts; and their cells."""
    places = np.flatnonzero((words.sides == 0) & (ids > 0))
    places = np.sort(ids[places] << 32 | places) & 0xFFFFFFFF
    pairs = np.repeat(np.arange(len(words.keys)), words.sizes.sum(1))[places]
    word_starts = ids[places].searchsorted(np.arange(known + 1))
    starts = np.r_[0, words.sizes.prod(1).cumsum()]
    cells, keys = np.zeros(starts[-1], np.int32), np.empty(starts[-1] // 2 + 2, np.int64)
    met = np.zeros((known, 3), np.int32)
    count = kernels.find_cells(
        ids, words.offsets, places, pairs, word_starts, starts, met, cells, keys
    )
    return keys[:count], starts, cells


def _scratch() -> tuple[Array, Array]:
    """Room for the notes on one pair's words, and on its links."""
    for_links = np.empty((kernels.LINK_NOTES, MOST_WORDS**2 + 8))
    return np.empty((kernels.NOTES, 2 * MOST_WORDS + 8)), for_links


def _table(keys: Array) -> tuple[Array, Array]:
    """A hash table of these keys, and their slots."""
    table = np.zeros(1 << (3 * len(keys)).bit_length(), np.int64)
    slots = np.empty(len(keys), np.int64)
    kernels.add_keys(table, keys, slots)
    return table, slots


def _slots(table: Array, keys: Array) -> Array:
    slots = np.empty(len(keys), np.int64)
    kernels.find_keys(table, keys, slots)
    return slots


def _placed(values: Array, slots: Array, table: Array) -> Array:
    placed = np.zeros(len(table), values.dtype)
    placed[slots] = values
    return placed


def _chars(texts: pa.Array) -> Array:
    return to_numpy(pc.utf8_length(texts).fill_null(0))
