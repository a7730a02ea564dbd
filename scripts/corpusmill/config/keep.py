"""The model under each name in `clean.keep`."""

from typing import Annotated, Any, Self

from pydantic import (
    Field,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from corpusmill.config.base import Model, OneOrMore, Share
from loaders.format.schema import ALIGNMENT as ALIGNMENT
from loaders.format.schema import FieldType


def _number(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    if type(value) not in (int, float) or not -(2**63) <= value < 2**63:
        raise ValueError("write a number, without quotes or separators")
    return value


def _value(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, bool):
        raise ValueError("a field holds text or a number: put this in quotes")
    return value if isinstance(value, str) else _number(value, handler)


_Number = Annotated[int | float, WrapValidator(_number)]
_Values = OneOrMore[Annotated[str | int | float, WrapValidator(_value)]]


class Condition(Model):
    """A row stays if all of these hold."""

    min: _Number | None = None
    max: _Number | None = None
    top: Annotated[Share, Field(gt=0)] | None = None
    one_of: _Values | None = Field(None, alias="in")
    not_in: _Values | None = None

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if all(value is None for _, value in self):
            raise ValueError("give `min`, `max`, `top`, `in` or `not_in`")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so no row could be kept")
        return self

    def misfit(self, type: FieldType) -> str | None:
        """Why it cannot judge a field of that type, and the cure."""
        listed = (*(self.one_of or ()), *(self.not_in or ()))
        if type == "text" and (self.min, self.max, self.top) != (None, None, None):
            return "the field is text. Give it `type: number`, as in {from: ..., type: number}"
        for value in listed:
            if type == "text" and not isinstance(value, str):
                return f"the field is text. Put {value} in quotes, or give the field a `type`"
            if type != "text" and isinstance(value, str):
                return f"{value!r} is text, and the field is not. Write a number, without quotes"
        return None
