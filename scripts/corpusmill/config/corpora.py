"""The models under `corpora`: one for each format."""

import codecs
import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    StrictBool,
    Tag,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from corpusmill.config.base import (
    Count,
    Model,
    Name,
    Natural,
    OneOrMore,
    Pair,
    Prefix,
    Some,
    Text,
    filled,
    known_keys,
    long_or_short,
)
from corpusmill.config.clean import CorpusClean
from corpusmill.config.locations import FileOrSides, Locations, PrefixOrSides
from corpusmill.config.reasons import EXPLANATIONS, KEPT
from loaders.format.schema import OWN_NAMES, FieldType
from loaders.text.conversation import ARGUMENTS, MEDIA_KEYS, SYSTEM

T = TypeVar("T")

HISTORY = "history"  # the key under which Alpaca's records have their earlier turns
ITSELF = "."  # the place that is the record itself
_SUFFIX = "the suffix of a file with a line for each row"


def _encoding(name: str) -> str:
    """One spelling for each encoding, so that respelling it rebuilds nothing."""
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(
            f"{name!r} is not a text encoding; use a name such as utf-8, latin-1, cp1252 or utf-16"
        ) from None
    return codecs.lookup(name).name.removesuffix("-sig")


# It picks the branch of the union itself: pydantic reports every branch.
def _column(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    if (type(value) is int and value >= 0) or (isinstance(value, str) and value.strip()):
        return value
    raise ValueError("a column is a position from 0, or its name in the header")


def _delimiter(character: str) -> str:
    if len(character) != 1 or character in ' "\r\n':
        raise ValueError('a delimiter is one character, such as ";" or "\\t" in double quotes')
    return character


def _count_or_share(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    if (type(value) is int and value >= 0) or (type(value) is float and 0 <= value < 1):
        return value
    raise ValueError("give a count of rows, such as 100, or a share below 1, such as 0.001")


def _distinct(langs: tuple[str, ...]) -> tuple[str, ...]:
    for lang in langs:
        if langs.count(lang) > 1:
            raise ValueError(f"{lang} is listed twice")
    return langs


ByName = Annotated[dict[Name, T], AfterValidator(filled)]
Langs = Annotated[tuple[Name, ...], AfterValidator(filled), AfterValidator(_distinct)]
CountOrShare = Annotated[Natural | float, WrapValidator(_count_or_share)]
Column = Annotated[int | str, WrapValidator(_column)]


class FieldConfig(Model):
    place: Column = Field(alias="from")
    type: FieldType = "text"

    @property
    def suffix(self) -> str:
        """Of its own file, in a format that has no columns."""
        return str(self.place).removeprefix(".")


def _long_form(value: Any) -> Any:
    return value if isinstance(value, dict | FieldConfig) else {"from": value}


def free_names(fields: dict[str, T]) -> dict[str, T]:
    for name in fields:
        if name in OWN_NAMES or name in (KEPT, *EXPLANATIONS):
            raise ValueError(
                f"{name!r} is one of corpusmill's own columns, batch keys or reasons. Give the "
                f"field another name, such as my_{name}"
            )
    return dict(sorted(fields.items()))


Fields = Annotated[
    dict[Name, Annotated[FieldConfig, BeforeValidator(_long_form)]], AfterValidator(free_names)
]


class BaseCorpus(Model):
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    max_rows: Count | None = None
    pairs: tuple[Pair, ...] | None = None
    source_prefix: Prefix | None = None
    target_prefix: Prefix | None = None
    fields: Fields = Field(default_factory=dict)
    clean: CorpusClean | None = None
    max_malformed: CountOrShare = 0

    # What a field's `from` names in this format. None if the format has no place for one.
    field_places: ClassVar[str | None] = None
    numbered_by: ClassVar[str] = "line"
    has_file_per_language: ClassVar[bool] = False
    can_pad_sides: ClassVar[bool] = False  # its languages' files may be read to differing ends
    rows_depend_on_pair: ClassVar[bool] = False  # so that two pairs cannot share one reading
    can_skip_rows: ClassVar[bool] = True  # by `max_malformed`
    is_on_hub: ClassVar[bool] = False  # its `splits` name the hub's splits, at a `revision`
    parses_markup: ClassVar[bool] = True  # so markup that is left in a row is its text
    has_cells: ClassVar[bool] = False
    settles_quotes: ClassVar[bool] = False  # its reader decides whether quotes are text
    takes_any_line: ClassVar[bool] = False  # so a file of another format reads without a fault

    @property
    def reader_module(self) -> str:
        return f"corpusmill.readers.{type(self).__name__.lower()}"

    @property
    def unit(self) -> str:
        """What a row's number counts."""
        return self.numbered_by

    @property
    def is_chat(self) -> bool:
        return False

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

    @model_validator(mode="after")
    def _has_places_for_its_fields(self) -> Self:
        for name, field in self.fields.items():
            if self.field_places is None:
                raise ValueError("this format has no place for `fields`: use jsonl or tsv")
            if isinstance(field.place, int) and not isinstance(self, _Table):
                raise ValueError(f"fields.{name} is a position, but must be {self.field_places}")
        return self


class _OneLanguage(BaseCorpus):
    lang: Name
    splits: ByName[Locations]

    @property
    def languages(self) -> tuple[str, ...]:
        return (self.lang,)


class _Languages(BaseCorpus):
    langs: Langs

    @property
    def languages(self) -> tuple[str, ...]:
        return self.langs


class MessagePlaces(Model):
    # Unset, these two are the record's own keys of those names, where it has them.
    system: OneOrMore[Text] | None = None
    history: OneOrMore[Text] | None = None
    user: Some[Text]
    assistant: OneOrMore[Text] = ()


_Messages = Annotated[
    Annotated[Text, Tag("short")] | Annotated[MessagePlaces, Tag("long")],
    Discriminator(long_or_short),
]


class _Records(BaseCorpus):
    records: Text | None = None  # the path to the lists of rows
    columns: dict[Name, Text] = Field(default_factory=dict)
    lang: Name | None = None
    messages: _Messages | None = None
    field_places = "the name of a key or a column"

    @model_validator(mode="before")
    @classmethod
    def _has_columns_or_messages(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.keys() - known_keys(cls).keys():
            return data  # its own message comes first
        keys = {key for key in ("columns", "lang", "messages") if data.get(key) not in (None, {})}
        if keys not in ({"columns"}, {"lang", "messages"}):
            raise ValueError(
                "give `columns`, as in {en: text}, or for conversations both `lang` and `messages`"
            )
        return data

    @property
    def is_chat(self) -> bool:
        return self.messages is not None

    @property
    def unit(self) -> str:
        return "record" if self.records else self.numbered_by

    @property
    def needs_object(self) -> bool:
        """Whether a text is under a key, so that a list or a string cannot be a row."""
        places = self.text_places(self.languages)
        return not all(re.fullmatch(r"\.|-?[0-9]+(\..*)?", place) for place in places)

    def text_places(self, langs: Sequence[str]) -> list[str]:
        if isinstance(self.messages, MessagePlaces):
            return [place for _, places in self.messages for place in places or ()]
        return [self.messages] if self.messages else [self.columns[lang] for lang in langs]

    @property
    def keys_beside_messages(self) -> list[str]:
        """Return the keys that belong to a record's conversation though the config names none."""
        keys = ["tools", "functions", ARGUMENTS]
        if isinstance(self.messages, MessagePlaces):
            keys += [key for key in (SYSTEM, HISTORY) if getattr(self.messages, key) is None]
        else:
            keys.append(SYSTEM)
        used = {place.partition(".")[0] for place in self.places(self.languages)}
        keys += [key for key in MEDIA_KEYS if key not in used]
        named = self.text_places(self.languages)
        return [key for key in keys if key not in named] if self.is_chat else []

    def places(self, langs: Sequence[str]) -> list[str]:
        """Of these languages' text, then of the fields."""
        return [*self.text_places(langs), *(str(x.place) for x in self.fields.values())]

    @property
    def languages(self) -> tuple[str, ...]:
        return (self.lang,) if self.lang else tuple(self.columns)


class _Table(BaseCorpus):
    columns: ByName[Column]
    header: StrictBool | None = None  # by default, there is one if the columns are named
    splits: ByName[Locations]
    field_places = "a column"
    parses_markup = False
    has_cells = True

    @property
    def languages(self) -> tuple[str, ...]:
        return tuple(self.columns)

    def places(self, langs: Sequence[str]) -> list[int | str]:
        """Of these languages, then of the fields."""
        return [*(self.columns[x] for x in langs), *(x.place for x in self.fields.values())]

    @model_validator(mode="after")
    def _names_have_a_header(self) -> Self:
        if self.header is False and any(isinstance(c, str) for c in self.places(self.languages)):
            raise ValueError(
                "with `header: false`, give `columns` and `fields` as positions from 0"
            )
        return self


class Parallel(_Languages):
    format: Literal["parallel"]
    splits: ByName[Some[PrefixOrSides]]
    field_places = _SUFFIX
    has_file_per_language = True
    can_pad_sides = True
    parses_markup = False

    @model_validator(mode="after")
    def _files_are_of_its_languages(self) -> Self:
        for split, entries in self.splits.items():
            for lang in (lang for sides in entries if isinstance(sides, dict) for lang in sides):
                if lang not in (*self.langs, *(field.suffix for field in self.fields.values())):
                    raise ValueError(
                        f"splits.{split} names {lang}, but `langs` is {', '.join(self.langs)}"
                    )
        return self


class Wmt(_Languages):
    format: Literal["wmt"]
    splits: ByName[Some[FileOrSides]]
    reference: Text | None = None
    numbered_by = "segment"
    has_file_per_language = True
    can_skip_rows = False

    @model_validator(mode="after")
    def _skips_no_segment(self) -> Self:
        if self.max_malformed:
            raise ValueError("this format skips no segment: remove `max_malformed`")
        return self


class Lines(_OneLanguage):
    format: Literal["lines"]
    field_places = _SUFFIX
    parses_markup = False
    takes_any_line = True


class Documents(_OneLanguage):
    format: Literal["documents"]


class Leipzig(_OneLanguage):
    format: Literal["leipzig"]


class Tsv(_Table):
    format: Literal["tsv"]
    quoted: StrictBool | None = None
    settles_quotes = True


class Csv(_Table):
    format: Literal["csv"]
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = None


class Jsonl(_Records):
    format: Literal["jsonl"]
    splits: ByName[Locations]


class Json(_Records):
    format: Literal["json"]
    splits: ByName[Locations]
    numbered_by = "record"


class Parquet(_Records):
    numbered_by = "row"
    format: Literal["parquet"]
    splits: ByName[Locations]


class Tmx(_Languages):
    format: Literal["tmx"]
    splits: ByName[Locations]
    rows_depend_on_pair = True


class HuggingFace(_Records):
    numbered_by = "row"
    format: Literal["huggingface"]
    name: Text  # on the hub, or a local folder
    config: Text | None = None
    revision: Text | None = None
    splits: ByName[Some[Text]]
    is_on_hub = True


Corpus = Annotated[
    Parallel
    | Lines
    | Documents
    | Leipzig
    | Tsv
    | Csv
    | Jsonl
    | Json
    | Parquet
    | Tmx
    | Wmt
    | HuggingFace,
    Field(discriminator="format"),
]
