"""The rules on single rows, as a test wants them: a reason for each row."""

import numpy as np

from corpusmill.cleaning.rules import judge
from corpusmill.cleaning.verdicts import Verdicts


def judged(clean, columns, langs):
    verdicts = Verdicts.keeping(len(columns[0]))
    sides = ("source", "target") if len(columns) == 2 else ("text",)
    judge(clean, dict(zip(sides, columns, strict=True)), langs, verdicts)
    return np.array(verdicts.reasons)[verdicts.codes]
