"""How a model's fields enter a job's key: all of them do, but for those marked here."""

import json
from typing import Annotated, Any, TypeVar

from blake3 import blake3
from pydantic import BaseModel, SerializationInfo, SerializerFunctionWrapHandler, WrapSerializer

T = TypeVar("T")


def _leave_out(value: Any, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
    return dump(value) if info.context is None else None


def _collect(value: str, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
    if info.context is not None:
        info.context[value] = None
    return dump(value)


# Cannot change the result: a file's path, or a name that only messages use.
Unkeyed = Annotated[T, WrapSerializer(_leave_out)]
# Another job's output, relative to the work folder. It is a key itself, and a dependency.
Output = Annotated[str, WrapSerializer(_collect)]


def key_and_inputs(task: BaseModel, code: str) -> tuple[str, tuple[str, ...]]:
    inputs: dict[str, None] = {}
    fields = task.model_dump(mode="json", context=inputs)
    return short_digest(json.dumps([code, fields], sort_keys=True).encode()), tuple(inputs)


def short_digest(content: bytes) -> str:
    return blake3(content).hexdigest(12)
