"""Kernels that measure a text's shape and repetition.

A text is cut into tokens, which are words and signs, much as spaCy cuts English. Where a script
has no spaces, a word is a fixed number of letters, counted from the last sign or space. Tokens
are compared by 64-bit hashes. All is counted in integers, so every machine gives the same.
"""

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
    SIGN,
    SPACE,
    SYLLABLE,
    kinds,
)
from corpusmill.tokenizers.fast.compiling import helper, int64, kernel, unsigned
from corpusmill.tokenizers.fast.utf8 import character_at
from loaders.format.columns import Array

# The columns of `measured`, each named after the threshold that it is compared with.
MEASURES = (
    *("min_words", "max_words", "min_mean_word_chars", "max_mean_word_chars"),
    *("max_hash_signs", "max_ellipses", "max_bullet_lines", "max_ellipsis_lines"),
    *("min_letter_words", "max_repeated_paragraphs", "max_repeated_paragraph_chars"),
    *("max_repeated_lines", "max_repeated_line_chars"),
    *(f"max_top_{n}grams" for n in range(2, 5)),
    *(f"max_repeated_{n}grams" for n in range(5, 11)),
    "max_line_breaks",
)
MOST_BYTES = 2**21  # a longer text is measured by its start, and its words are estimated

# A word without spaces ends once it weighs this much: 2 Han, 3 kana, or 4 other letters.
_FULL_WORD, _USUAL_CHARS = 12, 5
_MIX = 0x2545F4914F6CDD1D

# What is known of a token: the columns of `tokens`, and the bits of its _FLAGS.
_START, _CHARS, _FLAGS = range(3)
_STARTS_LINE, _STARTS_PARAGRAPH, _BULLET, _ELLIPSIS, _WORD, _UNSPACED = 1, 2, 4, 8, 16, 32


def measured(texts: pa.Array, every_sign: bool) -> Array:
    """float64 [rows, MEASURES].

    Without `every_sign`, a sign that touches a word does not count against the words with letters.
    """
    rows = to_ragged(texts)
    room = min(int(np.diff(rows.offsets).max(initial=0)), MOST_BYTES) + 1
    found = np.zeros((len(texts), len(MEASURES)))
    hashes, tokens = np.empty((2, room), np.int64), np.empty((room, 3), np.int32)
    runs, slots = np.empty((3, room), np.int32), np.empty(4 * room + 16, np.int32)
    _measure(rows.values, rows.offsets, kinds(), every_sign, hashes, tokens, runs, slots, found)
    return found


@helper
def _character(text: Array, at: int, end: int) -> tuple[int, int]:
    """The code point at `at`, which is a space past the end, and where the next one starts."""
    if at >= end:
        return int64(32), at + 1
    return character_at(text, at, end)


@helper
def _mixed(state: int, value: int) -> int:
    state = (state ^ value) * _MIX
    return state ^ (state >> 29 & 0x7FFFFFFFF)


@helper
def _end(tokens: Array, token: int) -> int:
    end: int = int64(tokens[token, _START] + tokens[token, _CHARS])
    return end


@helper
def _joins(before: int, sign: int, after: int) -> bool:
    """Whether a sign between these kinds is within a word: 3.5, 1,000, U.S, F-16, AT&T."""
    if not DIGIT <= after < HAN:
        return False
    if sign == 0x2E:
        return not (before == LETTER and after == CAPITAL)
    if sign == 0x2D:
        return before != DIGIT and after == DIGIT
    if sign == 0x2C or sign == 0x3A or sign == 0x2F:
        return after == DIGIT and before == DIGIT
    return sign == 0x26 or sign == 0x40 or sign == 0x5F


@helper
def _cut(
    text: Array, at: int, end: int, kinds: Array, hashes: Array, tokens: Array, found: Array
) -> tuple[int, int, int]:
    """Fill in the tokens and the measures of words. Returns the tokens, characters and lines."""
    count = chars = breaks = words = with_letters = hash_signs = ellipses = int64(0)
    long_sum = short_sum = int64(0)  # of the words' lengths, with and without their marks
    lines, flags = int64(1), int64(_STARTS_LINE | _STARTS_PARAGRAPH)
    code, after = _character(text, at, end)
    while at < end:
        kind = kinds[unsigned(code)]
        if kind in (SPACE, MARK):
            if code == 10:
                breaks += 1
                lines += after < end
                flags |= _STARTS_LINE | (_STARTS_PARAGRAPH if breaks > 1 else 0)
            chars += 1
            at = after
            code, after = _character(text, at, end)
            continue
        first, start, state = code, chars, int64(_MIX)
        is_word = kind != SIGN
        if (code == 0x27 or code == 0x2019) and count and not flags:  # as in it's
            next_kind = kinds[unsigned(_character(text, after, end)[0])]
            is_word = _end(tokens, count - 1) == chars and LETTER <= next_kind < HAN
        letters = marks = syllables = weight = periods = int64(0)
        is_address = False
        while True:  # take this character, and see whether the next one belongs to the token
            state = (state ^ code) * _MIX + (state >> 40)
            chars += 1
            at, last = after, kind
            code, after = _character(text, at, end)
            kind = kinds[unsigned(code)]
            letters += last >= LETTER
            if kind == LETTER and is_word and not weight and last < SYLLABLE:
                continue
            marks += last == MARK
            syllables += last == SYLLABLE
            if last >= HAN and not is_address:
                weight += 6 if last == HAN else 4 if last == KANA else 3
            if kind == SPACE:
                break
            if kind == MARK:
                continue
            if not is_word:
                if code != first or not (code == 0x2E or code == 0x2D or code == 0x3D):
                    break
            elif weight:
                if kind < HAN or weight >= _FULL_WORD:
                    break
            elif kind >= HAN:
                break
            elif kind == SIGN and not is_address:
                next_code, beyond = _character(text, after, end)
                if code == 0x3A and next_code == 0x2F:
                    is_address = _character(text, beyond, end)[0] == 0x2F
                # The period of an initial or of U.S. is a part of it.
                is_short = last == CAPITAL and (chars - start == 1 or periods > 0)
                ends_short = code == 0x2E and next_code != 0x2E and is_short
                if not (ends_short or is_address or _joins(last, code, kinds[unsigned(next_code)])):
                    break
                periods += code == 0x2E
        size = chars - start
        if is_word:
            words += 1
            with_letters += letters > 0
            long_sum += _USUAL_CHARS if weight else size + syllables
            short_sum += _USUAL_CHARS if weight else size - marks
            flags |= _WORD | (_UNSPACED if weight else 0)
        elif first == 0x23:
            hash_signs += 1
        elif first == 0x2026 or (first == 0x2E and size >= 3):
            ellipses += max(size // 3, 1)
            flags |= _ELLIPSIS
        elif first == 0x2D or first == 0x2022 or first == 0x30FB:
            flags |= _BULLET
        hashes[count] = state
        tokens[count, _START], tokens[count, _CHARS], tokens[count, _FLAGS] = start, size, flags
        count += 1
        flags = breaks = int64(0)
    found[0] = found[1] = words
    found[2], found[3] = long_sum / max(words, 1), short_sum / max(words, 1)
    found[4], found[5] = hash_signs / max(count, 1), ellipses / max(count, 1)
    found[8] = with_letters
    return count, max(chars, 1), lines


@helper
def _touches_word(tokens: Array, token: int, count: int) -> bool:
    for first in range(max(token - 1, 0), min(token + 1, count - 1)):
        has_word = (tokens[first, _FLAGS] | tokens[first + 1, _FLAGS]) & _WORD
        if has_word and _end(tokens, first) == tokens[first + 1, _START]:
            return True
    return False


@helper
def _cleared(slots: Array, count: int) -> int:
    """Make an empty hash table for so many keys, and return its mask."""
    size: int = int64(16)
    while size < 2 * count:
        size *= 2
    for slot in range(size):
        slots[slot] = -1
    return size - 1


@helper
def _first_with(keys: Array, place: int, slots: Array, mask: int) -> int:
    """The first place that was looked up with the key that this place has."""
    slot = unsigned(keys[unsigned(place)] & mask)
    while slots[slot] >= 0:
        if keys[unsigned(slots[slot])] == keys[unsigned(place)]:
            first: int = int64(slots[slot])
            return first
        slot = unsigned((int64(slot) + 1) & mask)
    slots[slot] = place
    return place


@helper
def _repeated_parts(
    flag: int, count: int, hashes: Array, tokens: Array, keys: Array, slots: Array
) -> tuple[float, int]:
    """Of lines or paragraphs: the share that repeat an earlier one, and the characters in those."""
    parts = repeats = chars = start = state = int64(0)
    for token in range(count):
        parts += tokens[token, _FLAGS] & flag != 0
    mask = _cleared(slots, parts)
    for token in range(count):
        state = _mixed(state, hashes[token])
        if token + 1 == count or tokens[token + 1, _FLAGS] & flag:
            keys[start] = state
            if _first_with(keys, start, slots, mask) != start:
                repeats += 1
                chars += _end(tokens, token) - tokens[start, _START]
            start, state = token + 1, int64(0)
    return repeats / max(parts, 1), chars


@helper
def _run_chars(tokens: Array, start: int, n: int, with_spaces: bool) -> int:
    chars: int = int64(0)
    for token in range(start, start + n):
        is_spaced = with_spaces and token > start and not tokens[token, _FLAGS] & _UNSPACED
        chars += tokens[token, _CHARS] + is_spaced
    return chars


@helper
def _repeated_runs(
    count: int, hashes: Array, tokens: Array, keys: Array, runs: Array, slots: Array, found: Array
) -> None:
    """The characters in the commonest run of 2 to 4 tokens, and in repeated runs of 5 to 10.

    A run can repeat only where its start does, so each length looks at fewer places.
    """
    places, firsts, times = runs[0], runs[1], runs[2]
    for place in range(count):
        places[place], keys[place] = place, _mixed(int64(0), hashes[place])
    left = count
    for n in range(2, 11):
        while left and places[left - 1] + n > count:
            left -= 1
        mask = _cleared(slots, left)
        for number in range(left):
            place = int64(places[number])
            keys[place] = _mixed(keys[place], hashes[place + n - 1])
            times[place] = 0
            firsts[number] = _first_with(keys, place, slots, mask)
            times[unsigned(firsts[number])] += 1
        kept = most = chars = free_from = int64(0)
        for number in range(left):
            place, first = int64(places[number]), firsts[number]
            if times[unsigned(first)] == 1:
                continue
            places[kept] = place
            kept += 1
            if n < 5:
                if times[first] > most:
                    most = int64(times[first])
                    chars = most * _run_chars(tokens, place, n, True)
            elif place >= free_from:  # a run within one that was counted is passed over
                if times[first]:
                    times[first] = 0  # met once
                else:
                    chars += _run_chars(tokens, place, n, False)
                    free_from = place + n
        found[n - 2], left = chars, kept


@kernel("void(Text, i8[], u1[], b1, i8[:, ::1], i4[:, ::1], i4[:, ::1], i4[], f8[:, ::1])")
def _measure(
    text: Array,
    offsets: Array,
    kinds: Array,
    every_sign: bool,
    hashes: Array,
    tokens: Array,
    runs: Array,
    slots: Array,
    measures: Array,
) -> None:
    own, keys = hashes[0], hashes[1]
    for row in range(len(measures)):
        start, found = offsets[row], measures[row]
        size = offsets[row + 1] - start
        count, chars, lines = _cut(
            text, start, start + min(size, MOST_BYTES), kinds, own, tokens, found
        )
        if size > MOST_BYTES:
            found[0] = found[1] = found[0] * size / MOST_BYTES
        bullets = trailing = touching = 0
        for token in range(count):
            flags = tokens[token, _FLAGS]
            if not flags & _WORD and not every_sign:
                touching += _touches_word(tokens, token, count)
            if flags & _BULLET:
                bullets += flags & _STARTS_LINE
            elif flags & _ELLIPSIS:
                trailing += token + 1 == count or tokens[token + 1, _FLAGS] & _STARTS_LINE != 0
        found[6], found[7] = bullets / lines, trailing / lines
        found[8] /= max(count - touching, 1)
        for column, flag in ((9, _STARTS_PARAGRAPH), (11, _STARTS_LINE)):
            share, repeated = _repeated_parts(flag, count, own, tokens, keys, slots)
            found[column], found[column + 1] = share, repeated / chars
        _repeated_runs(count, own, tokens, keys, runs, slots, found[13:])
        for column in range(13, 22):
            found[column] /= chars
        found[22] = (lines - 1) / max(count, 1)
