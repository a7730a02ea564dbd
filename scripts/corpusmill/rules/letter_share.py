"""The rule `clean.min_letter_share`."""

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.cleaning import characters
from corpusmill.models import Share
from corpusmill.rules.base import Failures, RowTexts, TextRule


class MinLetterShare(TextRule):
    """The share is among visible characters, so it does not depend on how a script is spaced."""

    setting: Share | None = None

    key = "clean.min_letter_share"
    reasons = {"min_letter_share": "A side's share of letters is below clean.min_letter_share."}

    @property
    def is_on(self) -> bool:
        return bool(self.setting)

    def judge(self, rows: RowTexts) -> Failures:
        masks = (pc.less(_letter_share(texts), self.setting) for texts in rows.columns)
        return {"min_letter_share": rows.any_side(masks)}


def _letter_share(texts: pa.Array) -> pa.Array:
    visible = pc.replace_substring_regex(characters.unspaced(texts), r"\p{Cf}+", "")
    total = pc.utf8_length(visible)
    letters = pc.subtract(total, pc.count_substring_regex(visible, characters.NOT_LETTER))
    return pc.divide(letters, pc.max_element_wise(total, 1).cast(pa.float64()))
