"""The rules under `filter`. A null side fails none."""

from typing import Annotated

import numpy as np
from pydantic import Field

from corpusmill.models import Count, Natural, Positive, Share
from corpusmill.rules.base import Failures, TokenCounts, TokenRule
from loaders.format.columns import MISSING


class MinLen(TokenRule):
    setting: Natural | None = None

    key = "filter.min_len"
    reasons = {"min_len": "A side has fewer tokens than filter.min_len."}

    def judge(self, counts: TokenCounts) -> Failures:
        assert self.setting is not None
        return {"min_len": ((counts.lengths != MISSING) & (counts.lengths < self.setting)).any(0)}


class MaxLen(TokenRule):
    setting: Count | None = None

    key = "filter.max_len"
    reasons = {"max_len": "A side has more tokens than filter.max_len."}

    def judge(self, counts: TokenCounts) -> Failures:
        assert self.setting is not None
        return {"max_len": np.asarray((counts.lengths > self.setting).any(0))}


class MaxRatio(TokenRule):
    setting: Annotated[Positive, Field(ge=1)] | None = None

    key = "filter.max_ratio"
    reasons = {"max_ratio": "The ratio of the sides' token counts is above filter.max_ratio."}

    def key_that_needs_pairs(self) -> str:
        return self.key

    def judge(self, counts: TokenCounts) -> Failures:
        lengths = counts.lengths[:2]  # a rejected answer may be bad by its length
        ratio = lengths.max(0) / lengths.min(0).clip(1)
        return {"max_ratio": (lengths != MISSING).all(0) & (ratio > self.setting)}


class MaxUnknownShare(TokenRule):
    setting: Share | None = None

    key = "filter.max_unknown_share"
    reasons = {
        "max_unknown_share": "A side's share of unknown tokens is above filter.max_unknown_share."
    }

    def judge(self, counts: TokenCounts) -> Failures:
        assert self.setting is not None
        shares = counts.unknown / counts.lengths.clip(1)
        return {"max_unknown_share": (shares > self.setting).any(0)}
