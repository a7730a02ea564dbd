"""The rules `clean.min_chars` and `clean.max_chars`."""

from collections.abc import Sequence

import pyarrow.compute as pc

from corpusmill.models import Count
from corpusmill.rules.base import Failures, RowTexts, Rule, TextRule


class MinChars(TextRule):
    setting: Count | None = None

    key = "clean.min_chars"
    reasons = {"min_chars": "A side has fewer characters than clean.min_chars."}

    def check(self, rules: Sequence[Rule]) -> None:
        if any(
            isinstance(rule, MaxChars) and (rule.setting or 0) < (self.setting or 0)
            for rule in rules
        ):
            raise ValueError("min_chars is above max_chars, so no row could be kept")

    def judge(self, rows: RowTexts) -> Failures:
        masks = (pc.less(pc.utf8_length(texts), self.setting) for texts in rows.columns)
        return {"min_chars": rows.any_side(masks)}


class MaxChars(TextRule):
    setting: Count | None = None

    key = "clean.max_chars"
    reasons = {"max_chars": "A side has more characters than clean.max_chars."}

    def judge(self, rows: RowTexts) -> Failures:
        masks = (pc.greater(pc.utf8_length(texts), self.setting) for texts in rows.columns)
        return {"max_chars": rows.any_side(masks)}
