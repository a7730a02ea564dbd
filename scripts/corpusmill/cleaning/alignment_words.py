"""Pairs as the alignment model sees them: the hashes of their words' stems, numbers and signs."""

import unicodedata
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pyarrow as pa

from corpusmill.arrays import to_ragged
from corpusmill.cleaning.characters import (
    CAPITAL,
    DIGIT,
    HAN,
    KANA,
    LETTER,
    MARK,
    RUNNING,
    SIGN,
    SPACE,
    SYLLABLE,
    kinds,
)
from corpusmill.tokenizers.fast.compiling import helper, int64, kernel, unsigned
from corpusmill.tokenizers.fast.utf8 import character_at
from loaders.format.columns import Array

# Of a longer pair, the same share of each side is read, from its start.
MOST_WORDS, _MOST_BYTES = 128, 4096

# A word's shape says how likely it is to stand unchanged on the other side.
NUMBER, PUNCTUATION, LOWER, UPPER, SHAPES = 0, 1, 2, 4, 6  # 1 more where it is not ASCII

_MIX = 0x2545F4914F6CDD1D
_KATAKANA = 16  # a kind of its own, since a word ends where hiragana begins
_STEM = 5  # a word's first letters, in which a syllable counts for 2


@dataclass(frozen=True)
class PairWords:
    hashes: Array  # int64 [words]
    shapes: Array  # uint8 [words]
    offsets: Array  # int64 [2 * pairs + 1]: a pair's source, then its target
    keys: Array  # int64 [pairs]: a hash of all its words

    @classmethod
    def of(cls, source: pa.Array, target: pa.Array) -> "PairWords":
        first, second = to_ragged(source), to_ragged(target)
        room = min(len(first.values) + len(second.values), 2 * MOST_WORDS * len(source))
        hashes, shapes = (np.empty(room + 2 * _MOST_BYTES, kind) for kind in (np.int64, np.uint8))
        offsets, keys = np.zeros(2 * len(source) + 1, np.int64), np.empty(len(source), np.int64)
        texts = first.values, first.offsets, second.values, second.offsets
        _cut_pairs(*texts, kinds(), _plain_forms(), hashes, shapes, offsets, keys)
        return cls(hashes[: offsets[-1]], shapes[: offsets[-1]], offsets, keys)

    def take(self, pairs: Array) -> "PairWords":
        """`pairs` are in rising order."""
        chosen = np.zeros(len(self.keys), bool)
        chosen[pairs] = True
        words, offsets = chosen.repeat(self.sizes.sum(1)), np.r_[0, self.sizes[pairs].cumsum()]
        return PairWords(self.hashes[words], self.shapes[words], offsets, self.keys[pairs])

    @cached_property
    def sizes(self) -> Array:
        """int64 [pairs, 2]."""
        return np.diff(self.offsets).reshape(-1, 2)

    @cached_property
    def sides(self) -> Array:
        """uint8 [words]: 1 in a target."""
        return np.tile(np.arange(2, dtype=np.uint8), len(self.keys)).repeat(np.diff(self.offsets))


@cache
def _plain_forms() -> Array:
    """int32, by code point: in lower case, without accent or width. A digit is an ASCII one."""
    forms = np.arange(0x20000, dtype=np.int32)
    for code in np.flatnonzero(np.isin(kinds()[:0x10000], (SIGN, DIGIT, LETTER, CAPITAL))).tolist():
        plain = unicodedata.normalize("NFKD", chr(code))[0].casefold()[0]
        forms[code] = ord(str(unicodedata.decimal(plain, plain)))
    for alike in ('"“”„«»「」『』', "'‘’`", "-–—‐", ".。।።", ",、،፣", "?؟"):
        forms[list(map(ord, alike))] = ord(alike[0])
    return forms


@helper
def _cut(
    text: Array,
    at: int,
    end: int,
    kinds: Array,
    forms: Array,
    hashes: Array,
    shapes: Array,
    count: int,
) -> int:
    """Append a text's words after the first `count`, and return the new count."""
    last, letters, before = int64(SPACE), int64(0), int64(0)
    while at < end:
        code, at = character_at(text, at, end)
        kind = int64(kinds[unsigned(code)])
        code = int64(forms[unsigned(code)]) if code < len(forms) else code
        if kind == SPACE:
            last = kind
            continue
        if kind == MARK:
            if last == LETTER and code >= 0x370 and letters < _STEM:  # a vowel sign, not an accent
                hashes[count - 1] = (hashes[count - 1] ^ code) * _MIX
                letters += 1
            continue
        shape = (UPPER if kind == CAPITAL else LOWER) + int64(code >= 0x80)
        step = 2 if kind in (SYLLABLE, KANA) else 1
        if kind in (CAPITAL, SYLLABLE):
            kind = LETTER
        elif kind == KANA and code >= 0x30A0:
            kind = _KATAKANA
        if kind != last or kind in (SIGN, HAN):
            hashes[count] = (_MIX ^ code) * _MIX
            shapes[count] = NUMBER if kind == DIGIT else PUNCTUATION if kind == SIGN else shape
            count, letters = count + 1, int64(0)
        elif kind == RUNNING and letters > 1:
            # Nothing shows where words end, so any two letters in a row stand for one.
            hashes[count], shapes[count] = ((_MIX ^ before) * _MIX ^ code) * _MIX, shape
            count += 1
        elif kind == DIGIT or letters < _STEM:
            hashes[count - 1] = (hashes[count - 1] ^ code) * _MIX
        last, before, letters = kind, code, letters + step
    return count


@kernel("void(Text, i8[], Text, i8[], u1[], i4[], i8[], u1[], i8[], i8[])")
def _cut_pairs(
    source: Array,
    source_offsets: Array,
    target: Array,
    target_offsets: Array,
    kinds: Array,
    forms: Array,
    hashes: Array,
    shapes: Array,
    offsets: Array,
    keys: Array,
) -> None:
    for pair in range(len(keys)):
        start, other = source_offsets[pair], target_offsets[pair]
        size, other_size = source_offsets[pair + 1] - start, target_offsets[pair + 1] - other
        longest = max(size, other_size, _MOST_BYTES)
        end = start + max(size * _MOST_BYTES // longest, min(size, 64))
        other_end = other + max(other_size * _MOST_BYTES // longest, min(other_size, 64))
        first = offsets[2 * pair]
        middle = _cut(source, start, end, kinds, forms, hashes, shapes, first)
        last = _cut(target, other, other_end, kinds, forms, hashes, shapes, middle)
        most = max(middle - first, last - middle, MOST_WORDS)
        sources = ((middle - first) * MOST_WORDS + most - 1) // most
        targets = ((last - middle) * MOST_WORDS + most - 1) // most
        for word in range(targets):
            hashes[first + sources + word] = hashes[middle + word]
            shapes[first + sources + word] = shapes[middle + word]
        offsets[2 * pair + 1], offsets[2 * pair + 2] = first + sources, first + sources + targets
        key = sources
        for word in range(first, first + sources + targets):
            key = (key ^ key >> 31 ^ hashes[word]) * _MIX
        keys[pair] = key
