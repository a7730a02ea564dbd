"""What every entry under `corpora` has, and the registry of formats."""

import codecs
import operator
from functools import reduce
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    GetJsonSchemaHandler,
    SerializeAsAny,
    TypeAdapter,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, PydanticKnownError

from corpusmill.cleaning.verdicts import KEPT
from corpusmill.models import Count, Model, Name, Natural, Pair, Prefix, Text, filled
from corpusmill.rules.reasons import EXPLANATIONS
from corpusmill.rules.sections import CorpusClean
from loaders.format.schema import OWN_NAMES, FieldType
from loaders.text.white_space import WhiteSpace

T = TypeVar("T")

REJECTED_COLUMN = ".rejected"  # what a reader is asked for in place of a language

# Each format's name, and its model in `readers/formats/`. A model is imported when a config first
# names it, so that a task's key holds the code of its own format alone.
FORMATS = {
    "parallel": "parallel.Parallel",
    "lines": "lines.Lines",
    "documents": "documents.Documents",
    "leipzig": "leipzig.Leipzig",
    "tsv": "tsv.Tsv",
    "csv": "csv.Csv",
    "jsonl": "jsonl.Jsonl",
    "json": "json.Json",
    "parquet": "parquet.Parquet",
    "tmx": "tmx.Tmx",
    "wmt": "wmt.Wmt",
    "warc": "warc.Warc",
    "megatron": "megatron.Megatron",
    "fairseq": "fairseq.Fairseq",
    "huggingface": "huggingface.HuggingFace",
}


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


def _count_or_share(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    if (type(value) is int and value >= 0) or (type(value) is float and 0 <= value < 1):
        return value
    raise ValueError("give a count of rows, such as 100, or a share below 1, such as 0.001")


ByName = Annotated[dict[Name, T], AfterValidator(filled)]
CountOrShare = Annotated[Natural | float, WrapValidator(_count_or_share)]
Column = Annotated[int | str, WrapValidator(_column)]


class FieldConfig(Model):
    place: Column = Field(alias="from")
    type: FieldType = "text"

    @property
    def suffix(self) -> str:
        """In a format without columns, the field has a file of its own with this suffix."""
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
    """The keys that all formats take, and the traits by which the build tells formats apart."""

    format: str
    splits: dict[str, tuple[Any, ...]]
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    max_rows: Count | None = None
    pairs: tuple[Pair, ...] | None = None
    source_prefix: Prefix | None = None
    target_prefix: Prefix | None = None
    fields: Fields = Field(default_factory=dict)
    clean: CorpusClean | None = None
    max_malformed: CountOrShare = 0
    # Text for people, which decides no row.
    license: Text | None = None
    citation: Text | None = None

    # What a field's `from` names in this format. None if the format has no place for one.
    field_places: ClassVar[str | None] = None
    numbered_by: ClassVar[str] = "line"
    has_file_per_language: ClassVar[bool] = False
    can_pad_sides: ClassVar[bool] = False  # its languages' files may be read to differing ends
    rows_depend_on_pair: ClassVar[bool] = False  # so that two pairs cannot share one reading
    can_skip_rows: ClassVar[bool] = True  # by `max_malformed`
    is_on_hub: ClassVar[bool] = False  # its `splits` name the hub's splits, at a `revision`
    parses_markup: ClassVar[bool] = True  # so markup that is left in a row is its text
    has_ids: ClassVar[bool] = False  # its rows are ids, spelt in digits and never tokenized
    has_cells: ClassVar[bool] = False
    settles_quotes: ClassVar[bool] = False  # its reader decides whether quotes are text
    takes_any_line: ClassVar[bool] = False  # so a file of another format reads without a fault
    white_space: ClassVar[WhiteSpace] = "stripped"

    @property
    def reader_module(self) -> str:
        return type(self).__module__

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

    @property
    def has_rejected(self) -> bool:
        """Whether each row has a second, worse answer."""
        return False

    @property
    def text_columns(self) -> tuple[str, ...]:
        """All that its reader can be asked for."""
        return (*self.languages, REJECTED_COLUMN) if self.has_rejected else self.languages

    def columns_of(self, langs: tuple[str, ...]) -> tuple[str, ...]:
        """Return the reader's column for each side, from the sides' languages."""
        has_both_answers = self.has_rejected and len(langs) > 1
        return (*langs[:-1], REJECTED_COLUMN) if has_both_answers else langs

    @model_validator(mode="after")
    def _pairs_are_of_its_languages(self) -> Self:
        for lang in (lang for pair in self.pairs or () for lang in pair):
            if lang not in self.languages:
                raise ValueError(
                    f"`pairs` names {lang}, but this corpus has only {', '.join(self.languages)}"
                )
        return self

    @model_validator(mode="after")
    def _can_skip_what_it_allows(self) -> Self:
        if self.max_malformed and not self.can_skip_rows:
            raise ValueError("this format skips no row: remove `max_malformed`")
        return self

    @model_validator(mode="after")
    def _has_places_for_its_fields(self) -> Self:
        for name, field in self.fields.items():
            if self.field_places is None:
                raise ValueError("this format has no place for `fields`: use jsonl or tsv")
            if isinstance(field.place, int) and not self.has_cells:
                raise ValueError(f"fields.{name} is a position, but must be {self.field_places}")
        return self


def model_of(format: str) -> type[BaseCorpus]:
    model: type[BaseCorpus] = resolve_name(f"corpusmill.readers.formats.{FORMATS[format]}")
    return model


def _as_its_format(value: Any, handler: ValidatorFunctionWrapHandler) -> BaseCorpus:
    """Validate a corpus by the model of its `format`, with the errors of a tagged union."""
    if isinstance(value, BaseCorpus):
        return value
    if not isinstance(value, dict):
        raise PydanticKnownError("dict_type")
    context = {"discriminator": "format"}
    if "format" not in value:
        raise PydanticKnownError("union_tag_not_found", context)
    if (format := str(value["format"])) not in FORMATS:
        context |= {"tag": format, "expected_tags": ", ".join(FORMATS)}
        raise PydanticKnownError("union_tag_invalid", context)
    return model_of(format).model_validate(value)


class _EveryFormat:
    """Shows the JSON schema a union of all the models, which imports them."""

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        union: Any = reduce(operator.or_, map(model_of, FORMATS))
        return handler(TypeAdapter(Annotated[union, Field(discriminator="format")]).core_schema)


Corpus = Annotated[SerializeAsAny[BaseCorpus], WrapValidator(_as_its_format), _EveryFormat()]
