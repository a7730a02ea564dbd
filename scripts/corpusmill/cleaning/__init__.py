"""The rules under `clean` that judge a row by its own text.

Arrow is imported on use, so that reading `cleaning.reasons` stays cheap.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from corpusmill.cleaning.reasons import REASONS

if TYPE_CHECKING:
    import pyarrow as pa

    from corpusmill.config.clean import Clean
    from loaders.rows import Array

__all__ = ["judge", "loose"]


def judge(clean: "Clean", texts: "Sequence[pa.Array]", langs: Sequence[str]) -> "Array":
    """uint8 [rows]: 0 to keep, else the position in REASONS of the first rule that fails.

    `texts` and `langs` are by column. No rule fails on a null, which is an absent source.
    """
    import numpy as np

    from corpusmill.cleaning.rules import enabled

    verdicts = np.zeros(len(texts[0]), np.uint8)
    for reason, rule in enabled(clean, langs):
        if verdicts.any():
            rows = np.flatnonzero(verdicts == 0)
            verdicts[rows[rule([column.take(rows) for column in texts])]] = REASONS.index(reason)
        else:
            verdicts[rule(texts)] = REASONS.index(reason)
    return verdicts


def loose(texts: "pa.Array") -> "pa.Array":
    """Each text without case, spacing or punctuation. One that has nothing else stays itself."""
    from corpusmill.cleaning.characters import folded

    return folded(texts)
