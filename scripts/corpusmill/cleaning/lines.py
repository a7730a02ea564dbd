"""Which lines of a page read as prose: for the edit `drop_lines`, and for FineWeb's measures."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import literal, to_numpy, to_ragged
from corpusmill.cleaning import line_kernels
from corpusmill.cleaning.characters import kinds
from corpusmill.cleaning.line_kernels import ANY_GRAM, GRAM_BYTES, GRAM_SLOTS, GRAM_STEP
from loaders.format.columns import Array

# What ends a sentence in Latin, Greek, Armenian, Arabic, Syriac, N'Ko, Indic scripts, Tibetan,
# Burmese, Ethiopic, Canadian syllabics, Khmer, Mongolian, Ol Chiki, Meetei, Chinese and Japanese.
_STOPS = ".!?‼‽⁇⁈⁉\u037e։؟۔܀܁܂߹।॥།༎၊။።፧፨᙮។៕᠃᠉᱾᱿꯫。｡．！？"
# Each of these closes a quotation in some language.
_QUOTES = "\"'“”‘’«»‹›」』＂＇"


@cache
def _endings() -> Array:
    """Return uint8, by code point: what it says of a line that it ends."""
    found = np.zeros(0x110000, np.uint8)
    found[list(map(ord, _STOPS))] = line_kernels.STOP
    found[list(map(ord, "ཀགཤ"))] = line_kernels.STOP  # Tibetan writes no stop after these letters
    found[list(map(ord, _QUOTES))] = line_kernels.QUOTE
    return found


def prose_lines(
    texts: pa.Array,
    end_punctuation: bool,
    min_words: int | None,
    max_word_chars: int | None,
    phrases: Sequence[str],
    remove_citations: bool,
) -> pa.Array:
    """Return each text with only its lines that pass. The settings are those of `DropLines`."""
    rows = to_ragged(texts)
    room = line_kernels.count_breaks(rows.values) + len(rows)
    utf8 = pa.allocate_buffer(len(rows.values))  # Arrow's pool reuses pages, where NumPy's does not
    line_offsets, row_offsets = np.zeros(room + 1, np.int64), np.zeros(len(rows) + 1, np.int64)
    is_suspect = np.zeros(room, bool)
    line_kernels.copy_prose(
        *(rows.values, rows.offsets, kinds(), _endings(), _grams(tuple(phrases))),
        *(end_punctuation, min_words or 0, max_word_chars or 2**62, remove_citations),
        *(np.frombuffer(utf8, np.uint8), line_offsets, row_offsets, is_suspect),
    )
    lines = pa.LargeStringArray.from_buffers(row_offsets[-1], pa.py_buffer(line_offsets), utf8)
    stays = np.ones(len(lines), bool)
    if phrases and len(suspects := np.flatnonzero(is_suspect)):
        pattern = _any_of(tuple(phrases))
        stays[suspects] = ~to_numpy(pc.match_substring_regex(lines.take(suspects), pattern))
    joined, offsets = pa.allocate_buffer(len(rows.values)), np.zeros_like(row_offsets)
    line_kernels.join_lines(
        *(np.frombuffer(utf8, np.uint8), line_offsets, row_offsets, stays),
        *(np.frombuffer(joined, np.uint8), offsets),
    )
    left = pa.LargeStringArray.from_buffers(len(rows), pa.py_buffer(offsets), joined[: offsets[-1]])
    return pc.if_else(texts.is_valid(), left, None) if texts.null_count else left


def line_shares(texts: pa.Array) -> tuple[Array, Array]:
    """Return float64 [rows] twice: the shares of lines that end a sentence, and of short ones.

    Blank lines do not count.
    """
    rows = to_ragged(texts)
    shares = np.zeros((2, len(rows)))
    tables = kinds(), _endings()
    line_kernels.measure_lines(rows.values, rows.offsets, *tables, shares)
    return shares[0], shares[1]


@cache
def _any_of(phrases: tuple[str, ...]) -> str:
    """Return a pattern for RE2, whose own folding of case would take the Kelvin sign for a k."""

    def in_any_case(letter: str) -> str:
        cases = sorted({letter, letter.lower(), letter.upper()})
        return f"[{''.join(literal(case) for case in cases if len(case) == 1)}]"

    return "|".join("".join(map(in_any_case, phrase)) for phrase in phrases)


@cache
def _grams(phrases: tuple[str, ...]) -> Array:
    """Return uint8 [GRAM_SLOTS]: a table of the runs of bytes that make a line worth searching.

    The kernel looks at one run in GRAM_STEP, so it meets one of a phrase's first GRAM_STEP runs.
    """
    size = GRAM_BYTES + GRAM_STEP - 1
    if not all(len(phrase) >= size and phrase[:size].isascii() for phrase in phrases):
        return np.full(GRAM_SLOTS, ANY_GRAM, np.uint8)
    found = np.zeros(GRAM_SLOTS, np.uint8)
    for phrase in phrases:
        line_kernels.note_grams(np.frombuffer(phrase.encode(), np.uint8), found)
    return found
