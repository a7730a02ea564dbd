"""What counts as a space, a letter and a word, in any script. Patterns are RE2's."""

from functools import cache
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import slices, to_ragged
from loaders.format.columns import Array

# Tab, LF, VT, FF and CR lay a document out. Joiners and direction marks are Cf, not Cc.
CONTROL = r"[\x00-\x08\x0e-\x1f\x7f-\x{9f}]"

# Vowel signs and tone marks are category M: without them most of Hindi and Thai is not letters.
NOT_LETTER = r"[^\pL\pM]"

# Scripts that put no space between words, and what Japanese and Chinese share between scripts
# (their punctuation, the long vowel mark and full-width forms).
UNSPACED = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    r"\p{Tibetan}\p{Tai_Le}\p{New_Tai_Lue}\p{Tai_Tham}\p{Tai_Viet}\p{Javanese}\p{Balinese}"
    r"\p{Buginese}\x{3001}-\x{30ff}\x{ff01}-\x{ff9f}"
)

# Beside white space, words end at the zero-width space and at Ethiopic's word separator.
# Tibetan's tsheg follows every syllable, as a space does in Vietnamese, and so it is no sign.
WORD_BREAK = r"\x{200b}\x{1361}\x{f0b}\x{f0c}"

PERCENT_SIGNS = "%‰٪％"  # these belong to the number before them
_WITHIN_NUMBER = rf"\pN(?:[\pP\pS]+\pN)+[{PERCENT_SIGNS}]?|\pN[{PERCENT_SIGNS}]"
_SPACE_IN_NUMBER = r"(\pN)[\pZ\t-\r\x{85}]+(\pN)", "\\1\u2423\\2"
# These spell the rest of what counts in a number with symbols, which `folded` does not remove.
_NUMBER_MARKS = (
    (r"\p{Cf}+", ""),
    (r"[^\P{Pd}-]", "-"),  # all dashes are one
    _SPACE_IN_NUMBER,
    _SPACE_IN_NUMBER,  # the first pass misses the second space of "1 2 3"
    (r"(^|[\pZ\t-\r+\x{2212}-])\.(\pN)", "\\1\u2219\\2"),  # a point that starts a number
    (r"(\pN[eE])-(\pN)", "\\1\u2212\\2"),  # the minus of an exponent
    # After a word, as in "COVID-19", a hyphen is no minus. Without spaces there is no telling.
    (rf"(^|[^\pL\pM\pN]|[{UNSPACED}])-([\pN\x{{2219}}])", "\\1\u2212\\2"),
)

# The kinds of character that kernels tell apart. Those from HAN on are letters written without
# spaces. A SYLLABLE is a letter that spells several sounds, as in Korean and Amharic.
SIGN, SPACE, MARK, DIGIT, LETTER, CAPITAL, SYLLABLE, HAN, KANA, RUNNING = range(10)


@cache
def kinds() -> Array:
    """uint8, by code point."""
    codes = np.r_[:0xD800, 0xE000:0x20000, 0xE0000:0xE0200].astype("<u4")
    every = pa.array([codes.tobytes().decode("utf-32-le")])
    found = np.full(0x110000, SIGN, np.uint8)
    found[0x20000:0x40000] = HAN  # the other planes have no letters

    def among(texts: pa.Array, pattern: str, kind: int) -> pa.Array:
        texts = pc.replace_substring_regex(texts, f"[^{pattern}]+", "")
        found[np.frombuffer(texts[0].as_py().encode("utf-32-le"), "<u4")] = kind
        return texts

    among(every, r"\pM\p{Cf}", MARK)
    among(every, rf"\pZ\t-\r\x{{85}}{WORD_BREAK}", SPACE)
    among(every, r"\pN", DIGIT)
    letters = among(every, r"\pL", LETTER)
    among(letters, r"\p{Lu}", CAPITAL)
    among(letters, r"\x{ac00}-\x{d7a3}\p{Ethiopic}\p{Canadian_Aboriginal}", SYLLABLE)
    running = among(letters, UNSPACED, RUNNING)
    among(running, r"\p{Han}\p{Yi}", HAN)
    among(running, r"\p{Hiragana}\p{Katakana}\x{30fc}", KANA)
    among(running, r"\p{Latin}", LETTER)  # full-width
    return found


def unspaced(texts: pa.Array) -> pa.Array:
    """Each text without its white space."""
    # Several times faster than a regular expression, which pays for each match.
    return pc.binary_join(pc.utf8_split_whitespace(texts), pa.scalar("", texts.type))


def folded(texts: pa.Array) -> pa.Array:
    """Return each text without its case, spacing and punctuation, but for those of its numbers."""
    bare = texts
    for pattern, replacement in _NUMBER_MARKS:
        bare = pc.replace_substring_regex(bare, pattern, replacement)
    bare = pc.replace_substring_regex(unspaced(bare), rf"({_WITHIN_NUMBER})|\pP+", r"\1")
    # Through upper case, so that a letter's two lower-case forms (σ and ς) meet.
    keys = pc.replace_substring(pc.utf8_lower(pc.utf8_upper(bare)), "ß", "ss")
    return pc.if_else(pc.equal(pc.binary_length(keys), 0), texts, keys)


def fold_invariants(texts: pa.Array) -> Array:
    """Return uint32 [rows], which are equal wherever `folded` is, and far quicker to compute.

    Each is a sum over ASCII's digits and letters, which folding keeps. It leaves out i, k and s,
    since other characters fold to those.
    """
    weights = np.zeros(256, np.uint32)
    for character in "0123456789abcdefghjlmnopqrtuvwxyz":
        weights[[ord(character), ord(character.upper())]] = crc32(character.encode())
    sums = [np.empty(0, np.uint32)]
    for rows in map(to_ragged, slices(texts, 2**18)):  # so much stays in the cache
        running = np.zeros(len(rows.values) + 1, np.uint32)
        np.cumsum(weights.take(rows.values), dtype=np.uint32, out=running[1:])
        sums.append(np.diff(running[rows.offsets]))
    return np.concatenate(sums)
