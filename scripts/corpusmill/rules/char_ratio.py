"""The rule `clean.max_char_ratio`."""

from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from corpusmill.models import Positive
from corpusmill.rules.base import Failures, RowTexts, TextRule
from loaders.format.schema import SOURCE, TARGET

# One of these spells a syllable or a word, and may stand for up to so many letters.
_SYLLABLES = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Yi}\p{Ethiopic}\p{Canadian_Aboriginal}"
_LETTERS_IN_A_SYLLABLE = 3


class MaxCharRatio(TextRule):
    setting: Annotated[Positive, Field(ge=1)] | None = None

    key = "clean.max_char_ratio"
    reasons = {
        "max_char_ratio": "The ratio of the sides' characters is above clean.max_char_ratio."
    }
    roles = (SOURCE, TARGET)

    def key_that_needs_pairs(self) -> str:
        return self.key

    def judge(self, rows: RowTexts) -> Failures:
        source, target = rows.of_role(SOURCE), rows.of_role(TARGET)
        masks = self._is_too_long(source, target), self._is_too_long(target, source)
        return {"max_char_ratio": rows.any_side(masks)}

    def _is_too_long(self, texts: pa.Array, others: pa.Array) -> pa.Array:
        syllables = pc.count_substring_regex(others, f"[{_SYLLABLES}]")
        letters = pc.add(pc.utf8_length(others), pc.multiply(syllables, _LETTERS_IN_A_SYLLABLE - 1))
        ratios = pc.divide(pc.utf8_length(texts).cast(pa.float64()), letters)
        return pc.greater(ratios, self.setting)
