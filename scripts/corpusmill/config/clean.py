"""The models under `clean`, of a dataset and of a corpus."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Discriminator,
    Field,
    SerializerFunctionWrapHandler,
    Tag,
    model_serializer,
    model_validator,
)

from corpusmill.config.base import (
    Count,
    Model,
    Name,
    OneOrMore,
    Share,
    known_keys,
    long_or_short,
)
from corpusmill.config.keep import Condition
from corpusmill.config.quality import Quality

_Words = Annotated[Count, Field(le=50)]


class Dedup(Model):
    match: Literal["exact", "loose"] = "exact"  # loose ignores case, spacing and punctuation
    side: Literal["both", "source", "target"] = "both"


class NearDedup(Model):
    threshold: Annotated[Share, Field(ge=0.5)] = 0.8  # of the Jaccard index
    n: _Words = 5


class EvalOverlap(Model):
    match: Literal["exact", "loose", "ngram"] = "exact"
    n: Annotated[_Words, Field(ge=4)] = 13
    corpora: OneOrMore[Name] = ()
    # Unset, it is `both`, and a build is refused where one side looks like a set of labels.
    side: Literal["both", "source", "target"] | None = None

    @model_validator(mode="after")
    def _n_is_used(self) -> Self:
        if self.match != "ngram" and self.n != EvalOverlap.model_fields["n"].default:
            raise ValueError("`n` counts the words of an n-gram: add `match: ngram`")
        return self


class Language(Model):
    skip: OneOrMore[Name] = ()  # languages whose text is not checked


class TextRules(Model):
    """Those that judge a row by its own text."""

    drop_control: bool = False
    drop_untranslated: bool = False
    min_chars: Count | None = None
    max_chars: Count | None = None
    max_word_chars: Count | None = None
    min_letter_share: Share | None = None
    language: bool | Language = False
    quality: bool | Quality = False

    @property
    def judges_rows(self) -> bool:
        return any(getattr(self, key) for key in TextRules.model_fields)

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if self.min_chars and self.max_chars and self.min_chars > self.max_chars:
            raise ValueError("min_chars is above max_chars, so no row could be kept")
        return self


class CorpusClean(TextRules):
    """Only the keys that are given count, and `null` under `keep` turns a condition off."""

    keep: dict[Name, Condition | None] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _is_of_single_rows(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key in known_keys(Clean) and key not in known_keys(cls):
                raise ValueError(f"`{key}` holds for a whole dataset: move it to the dataset's")
        return data

    @model_serializer(mode="wrap")
    def _as_given(self, dump: SerializerFunctionWrapHandler) -> Any:
        return {key: x for key, x in dump(self).items() if key in self.model_fields_set}


class Clean(TextRules):
    dedup: bool | Dedup = False
    near_dedup: Annotated[
        Annotated[bool, Tag("short")] | Annotated[NearDedup, Tag("long")],
        Discriminator(long_or_short),
    ] = False
    drop_eval_overlap: Annotated[
        Annotated[bool, Tag("short")] | Annotated[EvalOverlap, Tag("long")],
        Discriminator(long_or_short),
    ] = True
    normalize: Literal["NFC", "NFD", "NFKC", "NFKD"] | None = None
    keep: dict[Name, Condition] = Field(default_factory=dict)

    def on_text(self, own: CorpusClean | None) -> "Clean":
        """The rules on a row's own text, as a corpus has them, and nothing else."""
        given = own.model_fields_set if own else set()
        return Clean(**{x: getattr(own if x in given else self, x) for x in TextRules.model_fields})

    def conditions(self, own: CorpusClean | None) -> dict[str, Condition]:
        """`keep` as a corpus has it, in the order in which it is tried."""
        both = {**self.keep, **(own.keep if own else {})}
        return {name: condition for name, condition in sorted(both.items()) if condition}
