"""The forms of a file in the work folder: blocks of rows, a dataclass of arrays, named columns."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Generic, Self, TypeVar, get_args, get_origin

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from loaders.format.columns import Array

T = TypeVar("T")

_WHOLE = "whole"


def read_table(path: str | Path) -> pa.Table:
    """Memory-mapped: only what is touched is read."""
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def write_blocks(
    path: Path,
    schema: pa.Schema,
    blocks: Iterable[Iterable[pa.Array]],
    footer: Callable[[], Any] = lambda: None,
) -> None:
    """`footer` is asked for a JSON value once the blocks are written."""
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, schema) as writer:
        for columns in blocks:
            writer.write_batch(pa.record_batch(list(columns), schema=schema))
        last = pa.RecordBatch.from_pylist([], schema)
        text = json.dumps(footer(), default=vars).encode()
        writer.write_batch(last, custom_metadata={"footer": text, "sum": xxh3_64_hexdigest(text)})


def read_footer(path: str | Path) -> Any:
    """It checks itself, for a task that reads nothing else of the file."""
    with pa.memory_map(str(path)) as file:
        reader = pa.ipc.open_file(file)
        last = reader.get_batch_with_custom_metadata(reader.num_record_batches - 1)
    text = last.custom_metadata[b"footer"]
    if xxh3_64_hexdigest(text).encode() != last.custom_metadata[b"sum"]:
        raise ValueError(f"The footer of {path} does not match its checksum.")
    return json.loads(text)


@dataclass(frozen=True)
class ArrayFile:
    """Its fields are arrays, which are mapped, JSON values, and tuples and dataclasses of those."""

    def write(self, path: Path) -> None:
        write_columns(path, {_WHOLE: self})

    @classmethod
    def read(cls, path: str | Path) -> Self:
        return NamedColumn[Self](_WHOLE, cls).read(path)


@dataclass(frozen=True)
class NamedColumn(Generic[T]):
    """One of several values in a file, each of which may be whatever an `ArrayFile` may hold."""

    name: str
    kind: Any  # the type T

    def read(self, path: str | Path) -> T:
        found: T = _filled(self.kind, read_footer(path)[self.name], read_table(path))
        return found


def write_columns(path: Path, values: Mapping[str, Any]) -> None:
    """`values` is by the name of a `NamedColumn`."""
    arrays: list[Array] = []
    outline = {name: _outline(value, arrays) for name, value in values.items()}
    columns = [pa.LargeListArray.from_arrays([0, a.size], a.ravel()) for a in arrays]
    schema = pa.schema((str(number), column.type) for number, column in enumerate(columns))
    write_blocks(path, schema, [columns] if columns else [], lambda: outline)


def _outline(value: Any, arrays: list[Array]) -> Any:
    """Return the value as JSON. Each array goes to `arrays`, and leaves its number and shape."""
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return len(arrays) - 1, value.shape
    if is_dataclass(value):
        return {field.name: _outline(getattr(value, field.name), arrays) for field in fields(value)}
    return [_outline(item, arrays) for item in value] if isinstance(value, tuple) else value


def _filled(kind: Any, outline: Any, table: pa.Table) -> Any:
    if outline is None:
        return None
    if isinstance(kind, UnionType):  # with None
        return _filled(get_args(kind)[0], outline, table)
    if kind is Array:
        number, shape = outline
        return table.column(number).chunk(0).values.to_numpy().reshape(shape)
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{x.name: _filled(x.type, outline[x.name], table) for x in fields(kind)})
    if get_origin(kind) is tuple:
        return tuple(_filled(get_args(kind)[0], item, table) for item in outline)
    return outline
