"""BPE-dropout. All words make their first merge at once, then their second, and so on."""

import math
from itertools import pairwise

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import uniform
from loaders.plans.runs import edges_of, expand
from loaders.transforms.chance import rekeyed
from loaders.transforms.subwords.table import KeyTable, pair_keys

INSIDE = -1  # in place of a piece: the symbol is part of the piece before it

# An entry in a word's queue is a merge's rank and then, in the lowest byte, the entry's slot.
_SLOT_BITS, _SKIPPED, _EMPTY = 8, 1 << 30, 2**31 - 1
_GAP = 2**31 - 1  # a symbol that lies between words, and is in no merge
_WIDTHS = 0, 8, 16, 64  # words are worked on with others of about their length


class Merges:
    """`table` is [merges, 4]: the left piece, the right piece, the merged piece, and a rank.

    Both libraries take the merges of a word from a queue, by rank. SentencePiece forgets one that
    it skips. `tokenizers` `retries` it after the next entry that is not skipped, even if that
    entry is stale. So it ends only when it skips all that are left, and its cuts are shorter.
    """

    def __init__(self, table: Array, retries: bool) -> None:
        self.table, self._retries = table, retries
        self._pairs = KeyTable(pair_keys(table[:, 0], table[:, 1]))
        self._merged = np.append(table[:, 2], INSIDE).astype(np.int32)
        self._entries = np.append(table[:, 3] << _SLOT_BITS, _EMPTY).astype(np.int32)

    def may_change(self, sizes: Array, pieces: Array, keys: Array, probability: float) -> Array:
        """Return which words skip anything, of so many symbols in so many pieces."""
        entries = 3 * (sizes - 1) if self._retries else sizes - pieces
        return np.asarray(_first_skips(keys, probability) < entries)

    def cut(self, symbols: Array, sizes: Array, keys: Array, probability: float) -> Array:
        """Return the piece that starts at each symbol of words that lie end to end, or INSIDE."""
        pieces, starts = np.empty_like(symbols), edges_of(sizes)
        for narrower, width in pairwise(_WIDTHS):
            if len(words := np.flatnonzero((sizes > narrower) & (sizes <= width))):
                places = expand(starts[words], sizes[words])
                pieces[places] = self._cut(symbols[places], sizes[words], keys[words], probability)
        return pieces

    def _cut(self, symbols: Array, sizes: Array, keys: Array, probability: float) -> Array:
        # Each word is a linked list with a gap before it. A pair's slot is its left symbol's.
        count, width = len(sizes), int(sizes.max())
        gaps = edges_of(sizes + 1)
        places = expand(gaps[:-1] + 1, sizes)
        pieces = np.full(gaps[-1] + 1, _GAP, np.int32)
        pieces[places] = symbols
        following, preceding = np.arange(1, len(pieces) + 1), np.arange(-1, len(pieces) - 1)
        merges = np.empty(len(pieces), np.int32)  # the one that each symbol could make
        queue = np.full((1 + width * (3 if self._retries else 1), count), _EMPTY, np.int32)
        cells = queue.ravel()
        free_slots = np.full(count, width + 1)  # for the entries that go stale

        def push(left: Array, words: Array) -> None:
            merges[left] = found = self._pairs.find(
                pair_keys(pieces.take(left), pieces.take(following.take(left)))
            )
            slots = left - gaps.take(words)
            cells[slots * count + words] = self._entries.take(found) | slots

        def retire(left: Array, words: Array) -> None:
            at = (left - gaps.take(words)) * count + words
            if self._retries:
                slots, entries = free_slots[words], cells[at]
                stale = entries >> _SLOT_BITS << _SLOT_BITS | slots
                cells[slots * count + words] = np.where(entries == _EMPTY, _EMPTY, stale)
                free_slots[words] += 1
            cells[at] = _EMPTY

        push(places, np.arange(count).repeat(sizes))
        first_skips, pops = _first_skips(keys, probability), 0
        while len(words := np.flatnonzero((best := queue.min(axis=0)) < _SKIPPED)):
            slots, waits = best.take(words) & 2**_SLOT_BITS - 1, first_skips.take(words) - pops
            skips = uniform(rekeyed(keys.take(words), pops + 1)) < probability
            skips, pops = (waits == 0) | (skips & (waits < 0)), pops + 1
            at = slots * np.int64(count) + words
            if self._retries:
                cells[at] = np.where(skips, cells[at] | _SKIPPED, _EMPTY)
                begins_anew = np.zeros(count, bool)
                begins_anew[words[~skips]] = True
                np.bitwise_and(queue, ~_SKIPPED, out=queue, where=begins_anew & (queue != _EMPTY))
            else:
                cells[at] = _EMPTY
            merging = np.flatnonzero(~skips & (slots <= width))
            words = words.take(merging)
            left = gaps.take(words) + slots.take(merging)
            before, right = preceding.take(left), following.take(left)
            pieces[left], pieces[right] = self._merged.take(merges.take(left)), INSIDE
            following[left] = after = following.take(right)
            preceding[after] = left
            retire(right, words)
            if self._retries:
                retire(before, words)
            push(np.concatenate([before, left]), np.concatenate([words, words]))
        return np.asarray(pieces[places])


def _first_skips(keys: Array, probability: float) -> Array:
    """Return how many entries each word takes from its queue before it skips one."""
    if probability in (0, 1):
        return np.full(len(keys), 0 if probability else _EMPTY)
    pops = np.log1p(-uniform(rekeyed(keys, 0))) / math.log1p(-probability)
    return np.asarray(pops.clip(0, _EMPTY).astype(np.int64))
