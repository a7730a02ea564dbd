"""Kernels that judge lines. Most look only at a line's two ends, and so cost little by the byte."""

from typing import Any

from numba import types

from corpusmill.cleaning.characters import DIGIT, HAN, KANA, MARK, SPACE, SYLLABLE
from corpusmill.tokenizers.fast.compiling import helper, int64, kernel, unsigned
from corpusmill.tokenizers.fast.utf8 import character_at
from loaders.format.columns import Array

STOP, QUOTE = 1, 2  # in the table `endings`
SHORT_LINE_CHARS = 30
GRAM_BYTES, GRAM_STEP, GRAM_SLOTS = 8, 3, 2**14
ANY_GRAM = 0xFF  # in the table `grams`, where several share a slot

# A word without spaces ends once it weighs this much, as for `quality`: 2 Han, 3 kana, or 4 others.
_FULL_WORD = 12
_MIX = 0x2545F4914F6CDD1D
_EDIT, _CITATION_NEEDED = tuple(b"[edit]"), tuple(b"[citation needed]")
_memchr: Any = types.ExternalFunction("memchr", types.intp(types.intp, types.intc, types.intp))


@helper
def _find(text: Array, start: int, end: int, byte: int) -> int:
    """Return where that byte first stands from `start` on, or else `end`."""
    address = int64(text.ctypes.data)
    found = _memchr(address + start, byte, end - start) if start < end else 0
    return int(found - address) if found else end


@helper
def _is_white(code: int, kinds: Array) -> bool:
    """Return whether it is white space, and not only a sign that parts words."""
    if code == 0x200B or code == 0x1361 or code == 0xF0B or code == 0xF0C:
        return False
    return bool(kinds[unsigned(code)] == SPACE)


@helper
def _character_before(text: Array, start: int, end: int) -> tuple[int, int]:
    """Return the code point that ends at `end`, and where it starts."""
    at = end - 1
    while at > start and text[unsigned(at)] & 0xC0 == 0x80:
        at -= 1
    return character_at(text, at, end)[0], at


@helper
def _trimmed(text: Array, start: int, end: int, kinds: Array) -> tuple[int, int]:
    while start < end:
        code, after = character_at(text, start, end)
        if not _is_white(code, kinds):
            break
        start = after
    while start < end:
        code, at = _character_before(text, start, end)
        if not _is_white(code, kinds):
            break
        end = at
    return start, end


@helper
def _ending(text: Array, start: int, end: int, kinds: Array, endings: Array) -> int:
    """Return STOP or QUOTE for a line that ends so, and else 0. An ellipsis is no stop."""
    code, at = int64(0), end
    while at > start:
        code, at = _character_before(text, start, at)
        if kinds[unsigned(code)] != MARK:  # such as the direction mark after an Arabic full stop
            break
    if code == 0x2E and at - start >= 2 and text[at - 1] == 0x2E and text[at - 2] == 0x2E:
        return 0
    if code == 0x3B and at > start and 0x370 <= _character_before(text, start, at)[0] < 0x400:
        return STOP  # Greek's question mark
    if code == 0x1361 and at > start and _character_before(text, start, at)[0] == code:
        return STOP  # Amharic is often typed with two word separators for its full stop
    return int(endings[unsigned(code)])


@helper
def _needs_no_stop(text: Array, start: int, end: int) -> bool:
    """Return whether the line has Thai or Lao, which put no sign after a sentence."""
    line, found = text[start:end], False
    for at in range(len(line) - 1):
        found |= (line[at] == 0xE0) & (line[at + 1] & 0xFC == 0xB8)
    return found


@helper
def _has_words(text: Array, at: int, end: int, kinds: Array, least: int) -> bool:
    words = weight = int64(0)
    is_in_word = False
    while at < end and words < least:
        code, at = character_at(text, at, end)
        kind = kinds[unsigned(code)]
        if kind == SPACE:
            is_in_word = False
            continue
        if not is_in_word or (kind >= HAN and weight >= _FULL_WORD):
            words, weight, is_in_word = words + 1, int64(0), True
        if kind >= HAN:
            weight += 6 if kind == HAN else 4 if kind == KANA else 3
    return bool(words >= least)


@helper
def _has_long_word(text: Array, start: int, end: int, kinds: Array, most: int) -> bool:
    """Return whether a word has more characters than `most`. Scripts without spaces end a word."""
    while end - start > most:
        # A word that starts before the last space of the next bytes also ends there.
        at = start + most
        while at >= start and text[unsigned(at)] != 0x20:
            at -= 1
        if at < start:
            break
        start = at + 1
    chars = int64(0)
    while end - start > most - chars:
        code, start = character_at(text, start, end)
        kind = kinds[unsigned(code)]
        chars = int64(0) if kind == SPACE or kind >= HAN else chars + 1
        if chars > most:
            return True
    return False


@helper
def _spells(text: Array, at: int, end: int, word: tuple[int, ...]) -> bool:
    if end - at < len(word):
        return False
    for letter in word:
        if text[unsigned(at)] != letter:
            return False
        at += 1
    return True


@helper
def _citation_end(text: Array, start: int, end: int, kinds: Array) -> int:
    """Return where the citation ends that the bracket at `start` opens, or else `start`."""
    if _spells(text, start, end, _EDIT):
        return start + len(_EDIT)
    if _spells(text, start, end, _CITATION_NEEDED):
        return start + len(_CITATION_NEEDED)
    at = start + 1
    while at < end:
        code, at = character_at(text, at, end)
        if kinds[unsigned(code)] != DIGIT:
            return at if code == 0x5D else start
    return start


@helper
def _without_citations(text: Array, at: int, end: int, kinds: Array) -> int:
    """Close the gaps that they leave, and return the line's new end."""
    written = at
    while at < end:
        after = _citation_end(text, at, end, kinds) if text[unsigned(at)] == 0x5B else at
        if after == at:
            text[unsigned(written)] = text[unsigned(at)]
            written, after = written + 1, at + 1
        at = after
    return written


@helper
def _copy(source: Array, target: Array) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@helper
def _gram_hash(text: Array, at: int) -> tuple[int, int]:
    """Return a slot and an odd byte, both of which are the same for any case of ASCII's letters."""
    gram = int64(0)
    for n in range(GRAM_BYTES):
        gram |= int64(text[unsigned(at + n)]) << 8 * n
    mixed = (gram | 0x2020202020202020) * _MIX
    return unsigned(mixed >> 50 & GRAM_SLOTS - 1), mixed >> 42 & 0xFD | 1


@helper
def _has_gram(text: Array, start: int, end: int, grams: Array) -> bool:
    for at in range(start, end - GRAM_BYTES + 1, GRAM_STEP):
        slot, check = _gram_hash(text, at)
        if grams[slot] and (grams[slot] == check or grams[slot] == ANY_GRAM):
            return True
    return False


@kernel("i8(Text)")
def count_breaks(text: Array) -> int:
    count, at = 0, _find(text, 0, len(text), 0x0A)
    while at < len(text):
        count, at = count + 1, _find(text, at + 1, len(text), 0x0A)
    return count


@kernel("void(Text, u1[])")
def note_grams(phrase: Array, grams: Array) -> None:
    for at in range(GRAM_STEP):
        slot, check = _gram_hash(phrase, at)
        grams[slot] = check if grams[slot] in (0, check) else ANY_GRAM


@kernel("void(Text, i8[], u1[], u1[], u1[], b1, i8, i8, b1, u1[], i8[], i8[], b1[])")
def copy_prose(
    text: Array,
    offsets: Array,
    kinds: Array,
    endings: Array,
    grams: Array,
    end_punctuation: bool,
    min_words: int,
    max_word_chars: int,
    remove_citations: bool,
    prose: Array,
    line_offsets: Array,
    row_offsets: Array,
    is_suspect: Array,
) -> None:
    """Fill in the last four: the lines that pass, and which of them may have a phrase."""
    lines = size = int64(0)
    for row in range(len(offsets) - 1):
        next_start, row_end = offsets[row], offsets[row + 1]
        while next_start <= row_end:
            line_end = _find(text, next_start, row_end, 0x0A)
            start, end = _trimmed(text, next_start, line_end, kinds)
            next_start = line_end + 1
            if not _has_words(text, start, end, kinds, min_words):
                continue
            if _has_long_word(text, start, end, kinds, max_word_chars):
                continue
            stop = size + end - start
            _copy(text[start:end], prose[size:stop])
            if remove_citations:
                stop = _without_citations(prose, _find(prose, size, stop, 0x5B), stop, kinds)
            is_open = end_punctuation and not _ending(prose, size, stop, kinds, endings)
            if is_open and not _needs_no_stop(prose, size, stop):
                continue
            is_suspect[lines] = stop - size < GRAM_BYTES or _has_gram(prose, size, stop, grams)
            lines, size = lines + 1, stop
            line_offsets[lines] = size
        row_offsets[row + 1] = lines


@kernel("void(u1[], i8[], i8[], b1[], u1[], i8[])")
def join_lines(
    prose: Array,
    line_offsets: Array,
    row_offsets: Array,
    stays: Array,
    joined: Array,
    offsets: Array,
) -> None:
    """Fill in the last two: each row's lines that stay, with line feeds between them."""
    size = int64(0)
    for row in range(len(row_offsets) - 1):
        is_first = True
        for line in range(row_offsets[row], row_offsets[row + 1]):
            if not stays[line]:
                continue
            if not is_first:
                joined[size] = 0x0A
                size += 1
            start, end = line_offsets[line], line_offsets[line + 1]
            _copy(prose[start:end], joined[size : size + end - start])
            size, is_first = size + end - start, False
        offsets[row + 1] = size


@helper
def _is_short(text: Array, at: int, end: int, kinds: Array) -> bool:
    """Return whether the line says no more than SHORT_LINE_CHARS Latin letters would."""
    chars = int64(0)
    while at < end and chars <= SHORT_LINE_CHARS:
        code, at = character_at(text, at, end)
        kind = kinds[unsigned(code)]
        chars += 3 if kind == HAN else 2 if kind in (KANA, SYLLABLE) else 1
    return bool(chars <= SHORT_LINE_CHARS)


@kernel("void(Text, i8[], u1[], u1[], f8[:, ::1])")
def measure_lines(text: Array, offsets: Array, kinds: Array, endings: Array, shares: Array) -> None:
    for row in range(len(offsets) - 1):
        next_start, row_end = offsets[row], offsets[row + 1]
        lines = ended = short = int64(0)
        while next_start <= row_end:
            line_end = _find(text, next_start, row_end, 0x0A)
            start, end = _trimmed(text, next_start, line_end, kinds)
            next_start = line_end + 1
            if start < end:
                lines += 1
                has_stop = _ending(text, start, end, kinds, endings) == STOP
                ended += has_stop or _needs_no_stop(text, start, end)
                short += _is_short(text, start, end, kinds)
        shares[0, row], shares[1, row] = ended / max(lines, 1), short / max(lines, 1)
