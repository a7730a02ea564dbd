"""The rules that are always on: a side needs some text, and some tokens."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.rules.base import Failures, RowTexts, TextRule, TokenCounts, TokenRule


class Empty(TextRule):
    reasons = {"empty": "A side is empty or only white space, or has no token."}
    cure = "check the corpus's `columns` or `langs`, and that its sides are aligned"

    def judge(self, rows: RowTexts) -> Failures:
        # Booleans from a cast: building an Arrow scalar from a Python 0 would import pandas.
        masks = (
            pc.or_(pc.invert(pc.binary_length(texts).cast(pa.bool_())), pc.utf8_is_space(texts))
            for texts in rows.columns
        )
        return {"empty": rows.any_side(masks)}


class NoTokens(TokenRule):
    """Text can be more than white space and still have no token, if a normalizer removes it."""

    def judge(self, counts: TokenCounts) -> Failures:
        return {"empty": np.asarray(counts.is_empty.any(0))}
