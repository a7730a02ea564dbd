"""What counts as a space, a letter and a word, in any script. Patterns are RE2's."""

import pyarrow as pa
import pyarrow.compute as pc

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
WORD_BREAK = r"\x{200b}\x{1361}"


def unspaced(texts: pa.Array) -> pa.Array:
    """Each text without its white space."""
    # Several times faster than a regular expression, which pays for each match.
    return pc.binary_join(pc.utf8_split_whitespace(texts), pa.scalar("", texts.type))


def folded(texts: pa.Array) -> pa.Array:
    bare = pc.replace_substring_regex(unspaced(texts), r"[\pP\p{Cf}]+", "")
    # Through upper case, so that a letter's two lower-case forms (σ and ς) meet.
    keys = pc.replace_substring(pc.utf8_lower(pc.utf8_upper(bare)), "ß", "ss")
    return pc.if_else(pc.equal(pc.binary_length(keys), 0), texts, keys)
