"""The rule `clean.drop_untranslated`."""

import pyarrow.compute as pc

from corpusmill.cleaning import characters
from corpusmill.rules.base import Failures, RowTexts, TextRule
from loaders.format.schema import SOURCE, TARGET


class DropUntranslated(TextRule):
    setting: bool = False

    key = "clean.drop_untranslated"
    reasons = {
        "untranslated": "The target repeats the source, but for case, spacing and punctuation."
    }
    roles = (SOURCE, TARGET)

    def key_that_needs_sources(self) -> str:
        return self.key

    def judge(self, rows: RowTexts) -> Failures:
        source, target = (characters.folded(rows.of_role(role)) for role in self.roles)
        return {"untranslated": rows.any_side([pc.equal(source, target)])}
