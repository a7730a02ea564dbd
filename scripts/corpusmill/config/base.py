"""What all config models share."""

from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

TRAIN = "train"

T = TypeVar("T")


class Model(BaseModel):
    # defer_build: a job pays only for the models that it reads.
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False, serialize_by_alias=True
    )

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, data: Any) -> Any:
        """pydantic's own error does not say which keys would have been right."""
        for key in data if isinstance(data, dict) else ():
            if key not in _keys(cls):
                context = {"key": key, "known": list(_keys(cls))}
                raise PydanticCustomError("unknown_key", "unknown key {key}", context)
        return data


@cache
def _keys(model: type[BaseModel]) -> dict[str, None]:
    return dict.fromkeys(own.alias or name for name, own in model.__pydantic_fields__.items())


def is_unset(value: Any) -> bool:
    """For a key that a release adds: a recipe that does not use it stays what it was."""
    return not value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_listed)]

# A name becomes a folder, so it holds nothing that a path or a reference gives a meaning to.
Name = Annotated[str, Field(pattern=r"^\w[\w.+-]*$", max_length=100)]
Text = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(strict=True, ge=1)]
Natural = Annotated[int, Field(strict=True, ge=0)]
Share = Annotated[float, Field(strict=True, ge=0, le=1)]
Positive = Annotated[float, Field(strict=True, gt=0)]
Pair = tuple[Name, Name]
