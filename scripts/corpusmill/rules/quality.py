"""The rule `clean.quality`: the measures and thresholds of Gopher's rules (Rae et al., 2021).

FineWeb's further ones (Penedo et al., 2024) are off unless they are named.
"""

import re
from collections.abc import Sequence
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from corpusmill.arrays import literal, to_numpy
from corpusmill.cleaning import characters
from corpusmill.models import Count, Model, Name, OneOrMore, Positive, Share, Text
from corpusmill.rules.base import Failures, RowTexts, TextRule
from loaders.format.columns import Array


class Quality(Model):
    """Each threshold is also the reason for the rows that it drops. `null` turns one off."""

    min_words: Count | None = 50
    max_words: Count | None = 100_000
    min_mean_word_chars: Positive | None = 3.0
    max_mean_word_chars: Positive | None = 10.0
    max_hash_signs: Share | None = 0.1
    max_ellipses: Share | None = 0.1
    max_bullet_lines: Share | None = 0.9
    max_ellipsis_lines: Share | None = 0.3
    min_letter_words: Share | None = 0.8
    min_stop_words: Count | None = 2
    max_repeated_paragraphs: Share | None = 0.3
    max_repeated_paragraph_chars: Share | None = 0.2
    max_repeated_lines: Share | None = 0.3
    max_repeated_line_chars: Share | None = 0.2
    max_top_2grams: Share | None = 0.2
    max_top_3grams: Share | None = 0.18
    max_top_4grams: Share | None = 0.16
    max_repeated_5grams: Share | None = 0.15
    max_repeated_6grams: Share | None = 0.14
    max_repeated_7grams: Share | None = 0.13
    max_repeated_8grams: Share | None = 0.12
    max_repeated_9grams: Share | None = 0.11
    max_repeated_10grams: Share | None = 0.1
    min_ended_lines: Share | None = None
    max_short_lines: Share | None = None
    max_line_breaks: Positive | None = None
    # By language. English has Gopher's eight, and a language with none is not checked.
    stop_words: dict[Name, OneOrMore[Text]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        for what in ("words", "mean_word_chars"):
            least, most = getattr(self, f"min_{what}"), getattr(self, f"max_{what}")
            if least and most and least > most:
                raise ValueError(f"min_{what} is above max_{what}, so no row could be kept")
        for lang, words in self.stop_words.items():
            if 0 < len(set(words)) < (self.min_stop_words or 0):
                raise ValueError(
                    f"stop_words.{lang} has fewer words than min_stop_words, "
                    "so no row could be kept"
                )
        return self


_FAULTS = {
    "min_words": "A text has fewer words than",
    "max_words": "A text has more words than",
    "min_mean_word_chars": "The mean length of a text's words is below",
    "max_mean_word_chars": "The mean length of a text's words is above",
    "max_hash_signs": "A text has more # signs per word than",
    "max_ellipses": "A text has more ellipses per word than",
    "max_bullet_lines": "The share of lines that start with a bullet is above",
    "max_ellipsis_lines": "The share of lines that end with an ellipsis is above",
    "min_letter_words": "The share of words that hold a letter is below",
    "min_stop_words": "A text has fewer of its language's commonest words than",
    "max_repeated_paragraphs": "The share of paragraphs that repeat an earlier one is above",
    "max_repeated_paragraph_chars": "The share of characters in repeated paragraphs is above",
    "max_repeated_lines": "The share of lines that repeat an earlier one is above",
    "max_repeated_line_chars": "The share of characters in repeated lines is above",
    **{
        f"max_top_{n}grams": f"The share of characters in the commonest run of {n} words is above"
        for n in range(2, 5)
    },
    **{
        f"max_repeated_{n}grams": f"The share of characters in repeated runs of {n} words is above"
        for n in range(5, 11)
    },
    "min_ended_lines": "The share of lines that end as a sentence does is below",
    "max_short_lines": "The share of short lines is above",
    "max_line_breaks": "A text has more line breaks per word than",
}

# In the order in which they are tried.
QUALITY_REASONS: dict[str, str] = {
    reason: f"{fault} clean.quality.{reason}." for reason, fault in _FAULTS.items()
}
ENGLISH_STOP_WORDS = "the", "be", "to", "of", "and", "that", "have", "with"


class PoorQuality(TextRule):
    setting: bool | Quality = False

    key = "clean.quality"
    reasons = QUALITY_REASONS
    memory_mb = 120

    def judge(self, rows: RowTexts) -> Failures:
        limits = self.setting if isinstance(self.setting, Quality) else Quality()
        return poor_quality(limits, rows.langs, rows.columns)


def poor_quality(
    limits: Quality, langs: Sequence[str], columns: Sequence[pa.Array]
) -> dict[str, Array]:
    """By reason, in order: the rows where a side fails. A null, an absent source, does not."""
    from corpusmill.cleaning.quality_kernels import MEASURES, measured

    failed = {reason: np.zeros(len(columns[0]), bool) for reason in QUALITY_REASONS}
    for lang, texts in zip(langs, columns, strict=True):
        # The usual threshold for words with letters suits English's punctuation, and no other's.
        is_english = re.split("[-_.+]", lang.lower())[0] in ("en", "eng")
        values = dict(zip(MEASURES, measured(texts, every_sign=is_english).T, strict=True))
        words = limits.stop_words.get(lang, ENGLISH_STOP_WORDS if is_english else ())
        if limits.min_stop_words and words:
            values["min_stop_words"] = _count_found(words, limits.min_stop_words, texts)
        if limits.min_ended_lines is not None or limits.max_short_lines is not None:
            from corpusmill.cleaning.lines import line_shares

            values["min_ended_lines"], values["max_short_lines"] = line_shares(texts)
        present = to_numpy(texts.is_valid())
        for reason, measures in values.items():
            if (limit := getattr(limits, reason)) is not None:
                beyond = measures < limit if reason.startswith("min") else measures > limit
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
