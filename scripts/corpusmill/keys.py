"""How a model's fields enter a job's key: all of them do, but for those marked here."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Annotated, Any, TypeVar

from blake3 import blake3
from pydantic import (
    BaseModel,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    WrapSerializer,
)

T = TypeVar("T")


@dataclass
class Keyed:
    """All of a task that enters its key, and what was met on the way through its fields."""

    fields: Any = None
    inputs: dict[str, str] = field(default_factory=dict)  # each with what stands for it in `fields`
    without_partly_read: bool = False
    modules: set[str] = field(default_factory=set)  # of the classes of its `AnyOf` values

    @classmethod
    def of(cls, model: BaseModel, contents: dict[str, str] | None = None) -> "Keyed":
        """An input enters by its entry in `contents`, or else by its name."""
        keyed = cls(inputs=dict(contents or {}), modules={type(model).__module__})
        keyed.fields = [class_path(type(model)), model.model_dump(mode="json", context=keyed)]
        return keyed

    def key(self, code: str) -> str:
        return short_digest(json.dumps([code, self.fields], sort_keys=True).encode())


def class_path(kind: type) -> str:
    return f"{kind.__module__}:{kind.__name__}"


def class_at(path: str) -> Any:
    module, _, name = path.partition(":")
    return getattr(import_module(module), name)


def _leave_out(value: Any, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
    return dump(value) if info.context is None else None


def _collect(value: str, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
    return dump(value if info.context is None else info.context.inputs.setdefault(value, value))


def _collect_part(value: str, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
    is_left_out = info.context is not None and info.context.without_partly_read
    return None if is_left_out else _collect(value, dump, info)


def _with_class(value: BaseModel, info: SerializationInfo) -> Any:
    if info.context is not None:
        info.context.modules.add(type(value).__module__)
    return [class_path(type(value)), value.model_dump(mode="json", context=info.context)]


def _of_its_class(value: Any) -> Any:
    return value if isinstance(value, BaseModel) else class_at(value[0]).model_validate(value[1])


# Cannot change the result: a file's path, or a name that only messages use.
Unkeyed = Annotated[T, WrapSerializer(_leave_out)]
# Another job's output, relative to the work folder. It is a key itself, and a dependency.
Output = Annotated[str, WrapSerializer(_collect)]
# An output of which a task reads only a small part, which checks itself. See `Task.read_in_part`.
PartlyRead = Annotated[str, WrapSerializer(_collect_part)]
# A model of any subclass, such as a rule. The code of that subclass enters the key with it.
AnyOf = Annotated[T, PlainValidator(_of_its_class), PlainSerializer(_with_class)]


def inputs_of(task: BaseModel) -> list[str]:
    return list(Keyed.of(task).inputs)


def inputs_read_whole(task: BaseModel, but_fields: Iterable[str]) -> list[str]:
    keyed = Keyed(without_partly_read=True)
    task.model_dump(mode="json", context=keyed, exclude=set(but_fields))
    return list(keyed.inputs)


def short_digest(content: bytes) -> str:
    return blake3(content).hexdigest(12)
