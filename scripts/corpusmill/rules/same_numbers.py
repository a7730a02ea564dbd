"""The rule `clean.same_numbers`."""

import unicodedata
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import lengths, literal, to_numpy
from corpusmill.rules.base import Failures, RowTexts, TextRule
from loaders.format.columns import Array
from loaders.format.schema import SOURCE, TARGET

# What stands between groups of digits in 1,000, 1.000, 1 000, 1'000 and India's 1,00,000.
_MARK = r"[,.'’٬ \x{a0}\x{2009}\x{202f}]"
_LAKHS = r"(\d),(\d\d,\d\d\d)", r"\1\2"
_THOUSANDS = rf"(\d){_MARK}((?:\d\d\d)+)(\D|$)", r"\1\2\3"


class SameNumbers(TextRule):
    setting: bool = False

    key = "clean.same_numbers"
    reasons = {"same_numbers": "One side has a number in digits that the other has not."}
    roles = (SOURCE, TARGET)

    def key_that_needs_pairs(self) -> str:
        return self.key

    def judge(self, rows: RowTexts) -> Failures:
        sides = [rows.of_role(role) for role in self.roles]
        fails = rows.any_side(pc.match_substring_regex(texts, r"\p{Nd}") for texts in sides)
        # "2 100" may be one number or two, so a row passes if its sides agree under either reading.
        sides = [_with_ascii_digits(texts.filter(fails).fill_null("")) for texts in sides]
        differ = _differ(*sides)
        differ[differ] = _differ(*(_ungrouped(texts.filter(differ)) for texts in sides))
        fails[fails] = differ
        return {"same_numbers": fails}


@cache
def _other_digits() -> list[str]:
    """Return, for each value from 0 to 9, a pattern for its digits in other scripts."""
    digits = [x for x in map(chr, range(128, 0x20000)) if x.isdecimal()]
    return [
        f"[{literal(''.join(x for x in digits if unicodedata.decimal(x) == value))}]"
        for value in range(10)
    ]


def _with_ascii_digits(texts: pa.Array) -> pa.Array:
    if pc.any(pc.match_substring_regex(texts, r"[^\P{Nd}0-9]")).as_py():
        for value, pattern in enumerate(_other_digits()):
            texts = pc.replace_substring_regex(texts, pattern, str(value))
    return texts


def _ungrouped(texts: pa.Array) -> pa.Array:
    """Return the texts without the marks between a number's groups of digits."""
    texts = pc.replace_substring_regex(texts, *_LAKHS)
    # A match takes the mark after it, so each pass removes every other mark of a long number.
    while not (joined := pc.replace_substring_regex(texts, *_THOUSANDS)).equals(texts):
        texts = joined
    return texts


def _differ(sources: pa.Array, targets: pa.Array) -> Array:
    """Return bool [rows]: whether some run of digits is on one side only.

    Zeros that start a run do not count, so 08:00 agrees with 8.
    """
    count, runs = len(sources), pc.split_pattern_regex(pa.concat_arrays([sources, targets]), r"\D+")
    numbers = pc.utf8_ltrim(runs.flatten(), "0")
    is_number = lengths(numbers) > 0
    texts = to_numpy(pc.list_parent_indices(runs))[is_number]
    kinds = to_numpy(numbers.dictionary_encode().indices)[is_number].astype(np.int64)
    keys, is_source = kinds * count + texts % max(count, 1), texts < count
    differ = np.zeros(count, bool)
    differ[np.setxor1d(keys[is_source], keys[~is_source]) % max(count, 1)] = True
    return differ
