"""The rules on single rows, as a test wants them: a reason for each row."""

import numpy as np

from corpusmill.cleaning.verdicts import Verdicts
from corpusmill.rules.base import RowTexts, TextRule
from corpusmill.rules.sections import rules_that_are_on
from corpusmill.stages.clean import judge


def judged(clean, columns, langs):
    verdicts = Verdicts.keeping(len(columns[0]))
    roles = ("source", "target") if len(columns) == 2 else ("text",)
    rules = [x for x in rules_that_are_on({"clean": clean}) if set(x.roles) <= set(roles)]
    judge([x for x in rules if isinstance(x, TextRule)], RowTexts(columns, langs, roles), verdicts)
    return np.array(verdicts.reasons)[verdicts.codes]
