"""Counting the words of a `Pattern` without the library's regular expressions.

The library is asked once for the kind of each character, so its Unicode tables decide.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import Regex, pre_tokenizers

from corpusmill.arrays import slices
from corpusmill.tokenizers.bpe.patterns import Pattern
from corpusmill.tokenizers.fast.compiling import helper, int64, kernel, unsigned
from corpusmill.tokenizers.fast.pipeline import UNSEEN
from corpusmill.tokenizers.fast.table import CHARACTERS, PaddedText, WordCounter
from corpusmill.tokenizers.fast.utf8 import character_at
from loaders.format.columns import Array

# A character's kind. None of them is UNSEEN.
_OTHER, _LETTER, _NUMBER, _SPACE, _SPLIT_OFF = 0, 4, 5, 6, 7
_END = 8  # the kind of what follows a row
_NO_LIMIT = 2**62
_APOSTROPHE, _BLANK, _D, _E, _L, _M, _R, _S, _T, _V = b"' delmrstv"
_LONG_S = 0x17F  # without regard to case, it is an s


def count_by_pattern(
    blocks: Iterable[tuple[pa.Array, Array]], pattern: Pattern
) -> tuple[pa.Array, Array]:
    """Return the distinct words and their int64 counts. A block is rows and their weights."""
    counter, kinds = WordCounter(), np.full(CHARACTERS, UNSEEN, np.uint8)
    _ask_kinds(kinds, list(range(128)), pattern)
    is_gpt4, digits = pattern.name == "gpt4", pattern.most_digits or _NO_LIMIT
    for texts, weights in blocks:
        for part in slices(texts, 2**20):
            block = PaddedText(part)
            _ask_kinds(kinds, block.unseen(kinds), pattern)
            bounds = np.empty(len(block.text), np.int64)
            first_words = np.empty(len(block.offsets), np.int64)
            _cut(block.text, block.offsets, kinds, is_gpt4, digits, bounds, first_words)
            counter.add(block, bounds[: first_words[-1] + 1], first_words, weights[: len(part)])
            weights = weights[len(part) :]
    return counter.totals()


def _ask_kinds(kinds: Array, codes: list[int], pattern: Pattern) -> None:
    kinds[codes] = _OTHER
    characters = "".join(map(chr, codes))
    for kind, expression in ((_LETTER, r"\p{L}"), (_NUMBER, r"\p{N}"), (_SPACE, r"\s")):
        only_those = pre_tokenizers.Split(Regex(expression), "removed", invert=True)
        kinds[[ord(x) for run in _parts(only_those, characters) for x in run]] = kind
    if pattern.name == "gpt2" and pattern.digits:
        # With a letter on either side, a character stands alone only if it is split off.
        parts = _parts(pattern.numerals(), "".join(f"aa{x}aa" for x in characters))
        kinds[[ord(part) for part in parts if len(part) == 1]] = _SPLIT_OFF


def _parts(pre_tokenizer: Any, text: str) -> list[str]:
    return [part for part, _ in pre_tokenizer.pre_tokenize_str(text)]


@helper
def _kind_at(text: Array, at: int, end: int, kinds: Array) -> tuple[int, int]:
    """Return the kind of the character at `at`, and where the next one starts."""
    if at >= end:
        return int64(_END), at
    code, following = character_at(text, at, end)
    return int64(kinds[unsigned(code)]), following


@helper
def _run_end(text: Array, at: int, end: int, kinds: Array, kind: int, most: int) -> int:
    """Return where up to `most` characters of this kind end."""
    while most:
        found, following = _kind_at(text, at, end, kinds)
        if found != kind:
            break
        at, most = following, most - 1
    return at


@helper
def _ending_end(text: Array, at: int, end: int, any_case: bool) -> int:
    """Return the end of the 's, 't, 'm, 'd, 're, 've or 'll at `at`, or else `at`."""
    if at + 1 >= end:
        return at
    lower = 0x20 if any_case else 0
    first, following = character_at(text, at + 1, end)
    if any_case and first == _LONG_S:
        return following
    first, second = first | lower, (text[following] | lower if following < end else 0)
    if first in (_S, _T, _M, _D):
        return following
    if first in (_R, _V) and second == _E:
        return following + 1
    return following + 1 if first == _L and second == _L else at


@helper
def _is_line_break(byte: int) -> bool:
    return byte == 10 or byte == 13


@helper
def _spaces_end(text: Array, start: int, end: int, kinds: Array, is_gpt4: bool) -> int:
    """White space leaves its last character to the next word. GPT-4 ends it at a line's end."""
    at = last = line_end = start
    while True:
        kind, following = _kind_at(text, at, end, kinds)
        if kind != _SPACE:
            break
        if is_gpt4 and _is_line_break(text[at]):
            line_end = following
        last, at = at, following
    if line_end > start:
        return line_end
    return at if kind in (_END, _SPLIT_OFF) or last == start else last


@helper
def _word_end(text: Array, at: int, end: int, kinds: Array, is_gpt4: bool, digits: int) -> int:
    byte = text[unsigned(at)]
    if byte == _APOSTROPHE:
        ending = _ending_end(text, at, end, is_gpt4)
        if ending > at:
            return ending
    kind, following = _kind_at(text, at, end, kinds)
    if kind in (_SPACE, _OTHER):  # one such character may lead a word of another kind
        next_kind, _ = _kind_at(text, following, end, kinds)
        if byte == _BLANK:
            leads = next_kind in (_LETTER, _OTHER) or (next_kind == _NUMBER and not is_gpt4)
        else:
            leads = is_gpt4 and next_kind == _LETTER and not _is_line_break(byte)
        if leads:
            kind, at = next_kind, following
    if kind == _SPACE:
        return _spaces_end(text, at, end, kinds, is_gpt4)
    is_limited = kind == _SPLIT_OFF or (kind == _NUMBER and is_gpt4)
    at = _run_end(text, at, end, kinds, kind, digits if is_limited else _NO_LIMIT)
    while is_gpt4 and kind == _OTHER and at < end and _is_line_break(text[at]):
        at += 1
    return at


@kernel("void(u1[], i8[], u1[], b1, i8, i8[], i8[])")
def _cut(
    text: Array,
    offsets: Array,
    kinds: Array,
    is_gpt4: bool,
    digits: int,
    bounds: Array,
    first_words: Array,
) -> None:
    """As `PaddedText.cut`. Each word is marked as its row's first, so that it keeps its space."""
    count = 0
    for row in range(len(offsets) - 1):
        at, end = offsets[row], offsets[row + 1]
        first_words[row] = count
        while at < end:
            bounds[unsigned(count)] = 2 * at + 1
            count += 1
            at = _word_end(text, at, end, kinds, is_gpt4, digits)
    first_words[-1], bounds[count] = count, 2 * offsets[-1]
