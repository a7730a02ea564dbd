"""Hashes of runs of words, whatever their case, spacing and punctuation.

A text is read as its letters, marks and digits, in one case, with the signs and separators of its
numbers. The hash of any stretch of those follows from two of its prefixes' hashes, so it does not
depend on where the words end.
"""

import numba
import numpy as np

from corpusmill.cleaning.characters import (
    DIGIT,
    HAN,
    KANA,
    MARK,
    PERCENT_SIGNS,
    RUNNING,
    SIGN,
    SPACE,
)
from corpusmill.tokenizers.fast.compiling import helper, int64, kernel, unsigned
from corpusmill.tokenizers.fast.utf8 import character_at
from loaders.format.columns import Array

# Where a script has no spaces, each letter stands for this part of a word.
WORD, _HAN, _KANA, _RUNNING = 12, 8, 4, 3
_MOST_LETTERS = 32  # a longer word counts as several
LONGEST = 4095  # letters of a run that enter its hash
BASE = np.uint64(0x9E3779B97F4A7C15)
_ODD = np.uint64(0xD6E8FEB86659FD93)
_BLANK, _PLUS, _MINUS, _POINT, _EXPONENT = b" +-.e"
_PERCENT_SIGNS = tuple(map(ord, PERCENT_SIGNS))
HASHES = 128
ANCHORS = (4, 8, 16, 32)  # a run is looked for by its first letters: the most of these that it has

# The text, each character's kind and plain form, and room for one row: see `_read`.
_ROWS = "Text, Offsets, u1[], i4[], u8[], u8[], i4[], u1[]"
_NAMES = {
    "Offsets": numba.types.Array(numba.int64, 1, "C", readonly=True),
    "Hashes": numba.types.Array(numba.uint64, 1, "C", readonly=True),
}


@helper
def _append(prefixes: Array, letters: int, form: int) -> int:
    """Put one more letter after so many, and return their new number."""
    prefixes[unsigned(letters + 1)] = prefixes[unsigned(letters)] * BASE + unsigned(form)
    return letters + 1


@helper
def _append_signs(
    text: Array,
    at: int,
    stop: int,
    kinds: Array,
    plain: Array,
    before: int,
    prefixes: Array,
    letters: int,
) -> int:
    """Append what counts of the signs and spaces that lead up to a digit, as `_append` does.

    `before` is the kind of character that they follow. After another digit every sign counts, or
    one blank if there is none. Elsewhere a plus, minus or point counts if it touches the digit and
    does not hang on a word, as in "COVID-19".
    """
    first, hangs_on_word = letters, MARK <= before < HAN
    while at < stop:
        code, at = character_at(text, at, stop)
        kind, form = kinds[unsigned(code)], plain[unsigned(code)]
        if before == DIGIT:
            if kind == SIGN:
                letters = _append(prefixes, letters, int64(form))
        elif form in (_PLUS, _MINUS, _POINT):
            if not hangs_on_word:
                letters = _append(prefixes, letters, int64(form))
        elif kind != MARK:
            letters, hangs_on_word = first, False
    if before == DIGIT and letters == first:
        letters = _append(prefixes, letters, int64(_BLANK))
    return letters


@helper
def _read(
    text: Array,
    at: int,
    stop: int,
    kinds: Array,
    plain: Array,
    prefixes: Array,
    starts: Array,
    weights: Array,
) -> int:
    """Return the number of words. Word n is the letters from starts[n] to starts[n + 1]."""
    letters, words, room, value = int64(0), int64(0), int64(0), unsigned(0)
    last_kind, last_end = int64(SPACE), at  # of the latest letter, mark or digit
    percent = int64(0)  # the sign that ends the latest number, until it is appended
    prefixes[0] = 0
    while at < stop:
        here = at
        code, at = character_at(text, at, stop)
        kind, form = kinds[unsigned(code)], plain[unsigned(code)]
        if kind in (SIGN, SPACE):
            room = 0
            if last_kind == DIGIT and int64(form) in _PERCENT_SIGNS:
                percent = int64(form)
            continue
        if form == 0:
            last_end = at if last_end == here else last_end
            continue
        if percent and kind != DIGIT:  # before a digit, every sign is appended below
            letters = _append(prefixes, letters, percent)
            value = prefixes[unsigned(letters)]
        percent = int64(0)
        if kind >= HAN or (room <= 0 and (kind != MARK or words == 0)):
            weight = _HAN if kind == HAN else _KANA if kind == KANA else WORD
            starts[unsigned(words)] = letters
            weights[unsigned(words)] = _RUNNING if kind == RUNNING else weight
            words += 1
            room = 0 if kind >= HAN else _MOST_LETTERS
        if kind == DIGIT and last_end < here:
            letters = _append_signs(
                text, last_end, here, kinds, plain, last_kind, prefixes, letters
            )
            value = prefixes[unsigned(letters)]
        # The e of 1e-5 is no word on which a sign could hang.
        is_exponent = form == _EXPONENT and last_kind == DIGIT and last_end == here
        room, last_kind, last_end = room - 1, int64(SPACE) if is_exponent else int64(kind), at
        if form == 0xDF:  # ß is ss
            form = 0x73
            value = value * BASE + unsigned(form)
            letters += 1
            prefixes[unsigned(letters)] = value
        value = value * BASE + unsigned(form)
        letters += 1
        prefixes[unsigned(letters)] = value
    if percent:
        letters = _append(prefixes, letters, percent)
    starts[unsigned(words)] = letters
    count: int = words
    return count


@helper
def _mixed(value: int) -> int:
    value = (value ^ value >> unsigned(32)) * _ODD
    value = (value ^ value >> unsigned(32)) * _ODD
    mixed: int = value ^ value >> unsigned(32)
    return mixed


@helper
def _hash(prefixes: Array, powers: Array, start: int, size: int) -> int:
    end: int = prefixes[unsigned(start + size)]
    return _mixed(end - prefixes[unsigned(start)] * powers[unsigned(size)])


@kernel(f"void({_ROWS}, i8, u8, u4[], u4[], u4[:, ::1])", **_NAMES)
def lower_minima(
    text: Array,
    offsets: Array,
    kinds: Array,
    plain: Array,
    powers: Array,
    prefixes: Array,
    starts: Array,
    weights: Array,
    n: int,
    salt: int,
    factors: Array,
    terms: Array,
    minima: Array,
) -> None:
    """minima [rows, HASHES] take in each run of `n` words. A shorter text is one run."""
    for row in range(len(offsets) - 1):
        words = _read(text, offsets[row], offsets[row + 1], kinds, plain, prefixes, starts, weights)
        own, end, weight = minima[row], 0, 0
        for first in range(words):
            while end < words and weight < n * WORD:
                weight += weights[unsigned(end)]
                end += 1
            if first and weight < n * WORD:
                break
            size = min(starts[unsigned(end)] - starts[unsigned(first)], LONGEST)
            value = np.uint32(_mixed(_hash(prefixes, powers, starts[unsigned(first)], size) + salt))
            for k in range(HASHES):
                own[k] = min(own[k], np.uint32(factors[k] * value + terms[k]))
            weight -= weights[unsigned(first)]


@kernel(f"i8({_ROWS}, i8, i8, u8[:, ::1])", **_NAMES)
def list_runs(
    text: Array,
    offsets: Array,
    kinds: Array,
    plain: Array,
    powers: Array,
    prefixes: Array,
    starts: Array,
    weights: Array,
    n: int,
    least: int,
    found: Array,
) -> int:
    """Each run of `n` words, or a whole text of `least` words up to `n`. Return how many.

    found [runs, 4] gets its anchor's hash, its letters, its hash and its row, if it has room.
    """
    count = 0
    for row in range(len(offsets) - 1):
        words = _read(text, offsets[row], offsets[row + 1], kinds, plain, prefixes, starts, weights)
        end, weight = 0, 0
        for first in range(words):
            while end < words and weight < n * WORD:
                weight += weights[end]
                end += 1
            if weight < (n if first else least) * WORD:
                break
            size = min(starts[end] - starts[first], LONGEST)
            if count < len(found):
                anchor = 0
                for letters in ANCHORS:
                    anchor = letters if letters <= size else anchor
                found[count, 0] = _hash(prefixes, powers, starts[first], anchor)
                found[count, 1] = size
                found[count, 2] = _hash(prefixes, powers, starts[first], size)
                found[count, 3] = row
            count += 1
            weight -= weights[first]
    return count


@helper
def _first_at_least(values: Array, wanted: int) -> int:
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[unsigned(middle)] < wanted else (low, middle)
    return low


@kernel(f"void({_ROWS}, Hashes, Offsets, Hashes, Hashes, Hashes, i8[])", **_NAMES)
def find_runs(
    text: Array,
    offsets: Array,
    kinds: Array,
    plain: Array,
    powers: Array,
    prefixes: Array,
    starts: Array,
    weights: Array,
    bits: Array,
    anchor_sizes: Array,
    anchors: Array,
    sizes: Array,
    hashes: Array,
    found: Array,
) -> None:
    """found [rows] gets the position in `hashes` of the first run that a row holds, if any.

    `anchors` and `hashes` are sorted. `sizes` has the letters of each run, by anchor. For each
    anchor, two bits of one word of `bits` are set.
    """
    mask, one, six = unsigned(len(bits) - 1), unsigned(1), unsigned(6)
    for row in range(len(offsets) - 1):
        words = _read(text, offsets[row], offsets[row + 1], kinds, plain, prefixes, starts, weights)
        letters = int64(starts[words])
        first = letters
        for size in anchor_sizes:
            for start in range(min(letters - size + 1, first)):
                anchor = _hash(prefixes, powers, start, size)
                wanted = one << (anchor >> unsigned(58)) | one << (anchor << six >> unsigned(58))
                if bits[anchor & mask] & wanted != wanted:
                    continue
                at = _first_at_least(anchors, anchor)
                while at < len(anchors) and anchors[at] == anchor:
                    if start + int64(sizes[at]) <= letters:
                        whole = _hash(prefixes, powers, start, int64(sizes[at]))
                        place = _first_at_least(hashes, whole)
                        if place < len(hashes) and hashes[place] == whole:
                            found[row], first = place, start
                    at += 1
                if first == start:
                    break
