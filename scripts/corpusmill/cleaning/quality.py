"""The `quality` rule: measure each text as Gopher's rules do, and compare with the thresholds."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import literal, to_numpy
from corpusmill.cleaning import characters
from corpusmill.cleaning.quality_kernels import MEASURES, measured
from corpusmill.config.quality import QUALITY_REASONS, Quality
from loaders.format.columns import Array

ENGLISH_STOP_WORDS = "the", "be", "to", "of", "and", "that", "have", "with"


def poor_quality(
    limits: Quality, langs: Sequence[str], columns: Sequence[pa.Array]
) -> dict[str, Array]:
    """By reason, in order: the rows where a side fails. A null, an absent source, does not."""
    failed = {reason: np.zeros(len(columns[0]), bool) for reason in QUALITY_REASONS}
    for lang, texts in zip(langs, columns, strict=True):
        # The usual threshold for words with letters suits English's punctuation, and no other's.
        is_english = re.split("[-_.+]", lang.lower())[0] in ("en", "eng")
        values = dict(zip(MEASURES, measured(texts, every_sign=is_english).T, strict=True))
        words = limits.stop_words.get(lang, ENGLISH_STOP_WORDS if is_english else ())
        if limits.min_stop_words and words:
            values["min_stop_words"] = _count_found(words, limits.min_stop_words, texts)
        present = to_numpy(texts.is_valid())
        for reason, own in values.items():
            if (limit := getattr(limits, reason)) is not None:
                beyond = own < limit if reason.startswith("min") else own > limit
                failed[reason] |= beyond & present
    return failed


def _count_found(words: Sequence[str], enough: int, texts: pa.Array) -> Array:
    """How many of the words each text has. Counting stops at `enough`."""
    counts, rows = np.zeros(len(texts), np.int64), np.arange(len(texts))
    for word in dict.fromkeys(words):
        pattern = literal(word)
        if characters.kinds()[ord(word[0])] < characters.HAN:
            edge = r"\b" if word.isascii() and word.isalpha() else r"(?:^|$|[^\pL\pM\pN])"
            pattern = edge + pattern + edge
        counts[rows] += to_numpy(pc.match_substring_regex(texts, pattern).fill_null(False))
        if not (is_open := counts[rows] < enough).all():
            rows, texts = rows[is_open], texts.filter(is_open)
    return counts
