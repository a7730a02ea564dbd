"""The model under a dataset's `clean`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from corpusmill.config.base import Count, Model, Name, OneOrMore, Share, is_unset
from corpusmill.config.quality import Quality

_OF_THE_DATASET = ("dedup", "drop_eval_overlap", "normalize")


class Dedup(Model):
    match: Literal["exact", "loose"] = "exact"  # loose ignores case, spacing and punctuation
    side: Literal["both", "source", "target"] = "both"


class Language(Model):
    skip: OneOrMore[Name] = ()  # languages whose text is not checked


class Clean(Model):
    dedup: bool | Dedup = False
    drop_eval_overlap: bool = False
    normalize: Literal["NFC", "NFD", "NFKC", "NFKD"] | None = None
    drop_control: bool = False
    drop_untranslated: bool = False
    min_chars: Count | None = None
    max_chars: Count | None = None
    max_word_chars: Count | None = None
    min_letter_share: Share | None = None
    language: bool | Language = False
    quality: bool | Quality = Field(default=False, exclude_if=is_unset)

    @property
    def judges_rows(self) -> bool:
        """Whether a rule on single rows is on."""
        return any(value for key, value in self if key not in _OF_THE_DATASET)

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if self.min_chars and self.max_chars and self.min_chars > self.max_chars:
            raise ValueError("min_chars is above max_chars, so no row could be kept")
        return self
