"""How a model's fields enter a job's key: all of them do, but for those marked here."""

import json
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

from blake3 import blake3
from pydantic import BaseModel, SerializationInfo, SerializerFunctionWrapHandler, WrapSerializer

T = TypeVar("T")


def _leave_out(value: Any, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
    return dump(value) if info.context is None else None


def _collect(value: str, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
    return dump(value if info.context is None else info.context.setdefault(value, value))


# Cannot change the result: a file's path, or a name that only messages use.
Unkeyed = Annotated[T, WrapSerializer(_leave_out)]
# Another job's output, relative to the work folder. It is a key itself, and a dependency.
Output = Annotated[str, WrapSerializer(_collect)]


def key_and_inputs(task: BaseModel, code: str) -> tuple[str, tuple[str, ...]]:
    inputs: dict[str, str] = {}
    return content_key(task, code, inputs), tuple(inputs)


def content_key(task: BaseModel, code: str, contents: dict[str, str]) -> str:
    """With each input's name replaced by its entry in `contents`. One that has none gets one."""
    fields = task.model_dump(mode="json", context=contents)
    return short_digest(json.dumps([code, fields], sort_keys=True).encode())


def inputs_of(task: BaseModel, leaving_out: Iterable[str] = ()) -> list[str]:
    inputs: dict[str, str] = {}
    task.model_dump(mode="json", context=inputs, exclude=set(leaving_out))
    return list(inputs)


def short_digest(content: bytes) -> str:
    return blake3(content).hexdigest(12)
