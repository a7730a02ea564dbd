"""What the models of the config and of tasks share."""

from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)
from pydantic_core import PydanticCustomError

TRAIN = "train"

T = TypeVar("T")
Long = TypeVar("Long")


class Model(BaseModel):
    # defer_build: a job pays only for the models that it reads.
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False, serialize_by_alias=True
    )

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, data: Any) -> Any:
        return refuse_unknown_keys(cls, data)


def refuse_unknown_keys(model: type[BaseModel], data: Any) -> Any:
    """pydantic's own error does not say which keys would have been right."""
    for key in data if isinstance(data, dict) else ():
        if key not in known_keys(model):
            context = {"key": key, "known": list(known_keys(model))}
            raise PydanticCustomError("unknown_key", "unknown key {key}", context)
    return data


@cache
def known_keys(model: type[BaseModel]) -> dict[str, None]:
    return dict.fromkeys(spec.alias or name for name, spec in model.__pydantic_fields__.items())


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def filled(items: Any) -> Any:
    if not items:
        raise ValueError("this cannot be empty")
    return items


OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_listed)]
Some = Annotated[OneOrMore[T], AfterValidator(filled)]

# A name becomes a folder, so it holds nothing that a path or a reference gives a meaning to.
Name = Annotated[str, Field(pattern=r"^\w[\w.+-]*$", max_length=100)]
Text = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(strict=True, ge=1)]
Natural = Annotated[int, Field(strict=True, ge=0)]
Share = Annotated[float, Field(strict=True, ge=0, le=1)]
Positive = Annotated[float, Field(strict=True, gt=0)]
Pair = tuple[Name, Name]


class TextPrefix(Model):
    text: Text


def _in_order(parts: tuple[str | TextPrefix, ...]) -> tuple[str | TextPrefix, ...]:
    if not all(isinstance(part, str) for part in parts[:-1]):
        raise ValueError("tags come first, and then at most one {text: ...}")
    for tag in (part for part in parts if isinstance(part, str)):
        bare = tag.replace("{source_lang}", "").replace("{target_lang}", "")
        if "{" in bare and "}" in bare:
            raise ValueError(f"the tag {tag!r} may only name {{source_lang}} and {{target_lang}}")
    return parts


def long_or_short(value: Any) -> str:
    """Which branch of a union is meant, so that pydantic reports that one alone."""
    return "long" if isinstance(value, dict | Model) else "short"


# A key that has a plain value, or a model with more settings.
ShortOrLong = Annotated[
    Annotated[T, Tag("short")] | Annotated[Long, Tag("long")], Discriminator(long_or_short)
]
# A key that is `true`, `false`, or its settings.
Switch = ShortOrLong[bool, T]
Prefix = Annotated[OneOrMore[ShortOrLong[Text, TextPrefix]], AfterValidator(_in_order)]
