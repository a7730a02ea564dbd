"""The models under `corpora`: one for each format."""

import codecs
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    Field,
    StrictBool,
    TypeAdapter,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from corpusmill.config.base import Count, Model, Name, OneOrMore, Pair, Text

T = TypeVar("T")

_WEB = ("http://", "https://")


def _encoding(name: str) -> str:
    """One spelling for each encoding, so that respelling it rebuilds nothing."""
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(
            f"{name!r} is not a text encoding; use a name such as utf-8, latin-1, cp1252 or utf-16"
        ) from None
    return codecs.lookup(name).name.removesuffix("-sig")


def _url(url: str) -> str:
    if not url.lower().startswith(_WEB):
        raise ValueError("a url starts with http:// or https://")
    return url


def _checksum(digest: str) -> str:
    if len(digest) != 64 or digest.strip("0123456789abcdefABCDEF"):
        raise ValueError("a sha256 is 64 hexadecimal digits, as `sha256sum FILE` prints them")
    return digest.lower()


class Download(Model):
    url: Annotated[str, AfterValidator(_url)]
    sha256: Annotated[str, AfterValidator(_checksum)]


# These validators pick the branch of a union themselves: pydantic reports every branch.
def _place(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, dict | Download):
        return Download.model_validate(value)
    if not isinstance(value, str) or not value or "\0" in value:
        raise ValueError("expected a path or a glob (in quotes, if need be), or {url: , sha256: }")
    if value.lower().startswith(_WEB):
        raise ValueError(f"a URL needs its checksum: write {{url: {value}, sha256: ...}}")
    return value


def _column(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    if (type(value) is int and value >= 0) or (isinstance(value, str) and value.strip()):
        return value
    raise ValueError("a column is a position from 0, or its name in the header")


def _delimiter(character: str) -> str:
    if len(character) != 1 or character in ' "\r\n':
        raise ValueError('a delimiter is one character, such as ";" or "\\t" in double quotes')
    return character


def _filled(items: Any) -> Any:
    if not items:
        raise ValueError("this cannot be empty")
    return items


def _distinct(langs: tuple[str, ...]) -> tuple[str, ...]:
    for lang in langs:
        if langs.count(lang) > 1:
            raise ValueError(f"{lang} is listed twice")
    return langs


Some = Annotated[OneOrMore[T], AfterValidator(_filled)]
ByName = Annotated[dict[Name, T], AfterValidator(_filled)]
Place = Annotated[Text | Download, WrapValidator(_place)]
Places = Some[Place]
Langs = Annotated[tuple[Name, ...], AfterValidator(_filled), AfterValidator(_distinct)]
Column = Annotated[int | str, WrapValidator(_column)]


def _prefix_or_sides(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    if not isinstance(value, dict):
        return _place(value, handler)
    if "url" in value:
        raise ValueError("each language has its own URL: write {de: {url: , sha256: }, en: ...}")
    return TypeAdapter(dict[Name, Places]).validate_python(value)


Sides = Annotated[Text | dict[Name, Places], WrapValidator(_prefix_or_sides)]


class BaseCorpus(Model):
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    max_rows: Count | None = None
    pairs: tuple[Pair, ...] | None = None
    source_prefix: OneOrMore[Text] | None = None
    target_prefix: OneOrMore[Text] | None = None

    @property
    def languages(self) -> tuple[str, ...]:
        raise NotImplementedError

    @model_validator(mode="after")
    def _pairs_are_of_its_languages(self) -> Self:
        for lang in (lang for pair in self.pairs or () for lang in pair):
            if lang not in self.languages:
                raise ValueError(
                    f"`pairs` names {lang}, but this corpus has only {', '.join(self.languages)}"
                )
        return self


class _OneLanguage(BaseCorpus):
    lang: Name
    splits: ByName[Places]

    @property
    def languages(self) -> tuple[str, ...]:
        return (self.lang,)


class _Languages(BaseCorpus):
    langs: Langs

    @property
    def languages(self) -> tuple[str, ...]:
        return self.langs


class _Records(BaseCorpus):
    columns: ByName[Text]

    @property
    def languages(self) -> tuple[str, ...]:
        return tuple(self.columns)


class _Table(BaseCorpus):
    columns: ByName[Column]
    header: StrictBool | None = None  # by default, there is one if the columns are named
    splits: ByName[Places]

    @property
    def languages(self) -> tuple[str, ...]:
        return tuple(self.columns)

    @model_validator(mode="after")
    def _names_have_a_header(self) -> Self:
        if self.header is False and any(isinstance(c, str) for c in self.columns.values()):
            raise ValueError("with `header: false`, give `columns` as positions from 0")
        return self


class Parallel(_Languages):
    format: Literal["parallel"]
    splits: ByName[Some[Sides]]

    @model_validator(mode="after")
    def _files_are_of_its_languages(self) -> Self:
        for split, entries in self.splits.items():
            for lang in (lang for sides in entries if isinstance(sides, dict) for lang in sides):
                if lang not in self.langs:
                    raise ValueError(
                        f"splits.{split} names {lang}, but `langs` is {', '.join(self.langs)}"
                    )
        return self


class Lines(_OneLanguage):
    format: Literal["lines"]


class Documents(_OneLanguage):
    format: Literal["documents"]


class Leipzig(_OneLanguage):
    format: Literal["leipzig"]


class Tsv(_Table):
    format: Literal["tsv"]


class Csv(_Table):
    format: Literal["csv"]
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = None


class Jsonl(_Records):
    format: Literal["jsonl"]
    splits: ByName[Places]


class Parquet(_Records):
    format: Literal["parquet"]
    splits: ByName[Places]


class Tmx(_Languages):
    format: Literal["tmx"]
    splits: ByName[Places]


class HuggingFace(_Records):
    format: Literal["huggingface"]
    name: Text  # on the hub, or a local folder
    config: Text | None = None
    revision: Text | None = None
    splits: ByName[Some[Text]]


Corpus = Annotated[
    Parallel | Lines | Documents | Leipzig | Tsv | Csv | Jsonl | Parquet | Tmx | HuggingFace,
    Field(discriminator="format"),
]
