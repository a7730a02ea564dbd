"""The rules on single rows, as a test wants them: a reason for each row."""

import numpy as np

from corpusmill.cleaning.verdicts import Verdicts
from corpusmill.rules.base import RowTexts, TextRule
from corpusmill.rules.sections import rules_that_are_on
from corpusmill.stages.clean import judge
from loaders.format.schema import PAIR_ROWS, TEXT_ROWS


def judged(clean, columns, langs):
    verdicts = Verdicts.keeping(len(columns[0]))
    schema = PAIR_ROWS if len(columns) == 2 else TEXT_ROWS
    rules = [x for x in rules_that_are_on({"clean": clean}) if x.judges(schema)]
    rows = RowTexts(columns, langs, schema.roles)
    judge([x for x in rules if isinstance(x, TextRule)], rows, verdicts)
    return np.array(verdicts.reasons)[verdicts.codes]
