"""The rule `clean.max_word_chars`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.cleaning import characters
from corpusmill.models import Count
from corpusmill.rules.base import Failures, RowTexts, TextRule
from loaders.format.columns import Array


class MaxWordChars(TextRule):
    """A run in a script without spaces is many words of unknown length, so it is not measured."""

    setting: Count | None = None

    key = "clean.max_word_chars"
    reasons = {"max_word_chars": "A word has more characters than clean.max_word_chars."}

    def judge(self, rows: RowTexts) -> Failures:
        failed = np.zeros(len(rows), bool)
        breaks = f"[{characters.UNSPACED}{characters.WORD_BREAK}]+"
        for texts in rows.columns:
            numbers, runs = self._too_long(pc.utf8_split_whitespace(texts))
            within, _ = self._too_long(pc.split_pattern_regex(runs, breaks))
            failed[numbers[within]] = True
        return {"max_word_chars": failed}

    def _too_long(self, lists: pa.Array) -> tuple[Array, pa.Array]:
        """Return which list each string that is too long is in, and those strings."""
        strings = pc.list_flatten(lists)
        is_long = pc.greater(pc.utf8_length(strings), self.setting)
        return pc.list_parent_indices(lists).filter(is_long).to_numpy(), strings.filter(is_long)
