"""The rule `clean.drop_control`."""

import pyarrow.compute as pc

from corpusmill.cleaning import characters
from corpusmill.rules.base import Failures, RowTexts, TextRule


class DropControl(TextRule):
    setting: bool = False

    key = "clean.drop_control"
    reasons = {"control": "A side holds a control character."}

    def judge(self, rows: RowTexts) -> Failures:
        masks = (pc.match_substring_regex(texts, characters.CONTROL) for texts in rows.columns)
        return {"control": rows.any_side(masks)}
