"""The rule that is always on for preferences: the two answers must differ."""

import pyarrow.compute as pc

from corpusmill.rules.base import Failures, RowTexts, TextRule
from loaders.format.schema import Schema


class SameAnswers(TextRule):
    reasons = {"same_answers": "The rejected answer is the same as the chosen one."}
    cure = "check the corpus's `chosen` and `rejected`"
    cure_for_no_rows = "Check that `rejected` does not name the chosen answer."
    takes_json = True  # two tool calls may differ only in which argument has which value

    @classmethod
    def judges(cls, schema: Schema) -> bool:
        return schema.is_preference

    def judge(self, rows: RowTexts) -> Failures:
        *_, chosen, rejected = rows.columns
        return {"same_answers": rows.any_side([pc.equal(chosen, rejected)])}
