"""The models under `corpora`: one for each format."""

from typing import Annotated, Literal

from pydantic import Field

from corpusmill.config.base import Count, Model, Name, OneOrMore, Pair, Text


class BaseCorpus(Model):
    encoding: Text = "utf-8"
    max_rows: Count | None = None
    pairs: tuple[Pair, ...] | None = None
    source_prefix: OneOrMore[Text] | None = None
    target_prefix: OneOrMore[Text] | None = None

    @property
    def languages(self) -> tuple[str, ...]:
        raise NotImplementedError


class Parallel(BaseCorpus):
    format: Literal["parallel"]
    langs: tuple[Name, ...]
    splits: dict[Name, OneOrMore[Text | dict[Name, Text]]]

    @property
    def languages(self) -> tuple[str, ...]:
        return self.langs


class Lines(BaseCorpus):
    format: Literal["lines"]
    lang: Name
    splits: dict[Name, OneOrMore[Text]]

    @property
    def languages(self) -> tuple[str, ...]:
        return (self.lang,)


Corpus = Annotated[Parallel | Lines, Field(discriminator="format")]
