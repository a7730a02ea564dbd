"""Fields in a batch: numbers become arrays, and text becomes lists."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from loaders.batches.builder import NO_LOSS
from loaders.batches.padding import in_rows, per_batch
from loaders.errors import InputError
from loaders.format.columns import Array, Field, ScalarColumn, strings
from loaders.format.schema import require_fields
from loaders.plans.runs import edges_of
from loaders.plans.spans import Spans

Fields = Mapping[str, Field]


def field_names(names: object) -> tuple[str, ...]:
    """Return a loader's `with_fields`, or refuse it."""
    if isinstance(names, str) or not isinstance(names, Sequence):
        raise InputError(f"with_fields={names!r}: give a list of names.")
    return tuple(names)


def chosen_fields(fields: Fields, names: Sequence[str]) -> dict[str, Field]:
    require_fields("with_fields", names, fields)
    return {name: fields[name] for name in names}


def by_row(fields: Fields, stored: Array, sizes: Array) -> dict[str, list[Any]]:
    """Return each field's values by batch, one for each row."""
    return {name: per_batch(_values(field, stored), sizes) for name, field in fields.items()}


def by_piece(fields: Fields, pieces: Spans, seq_len: int, sizes: Array) -> dict[str, list[Any]]:
    """Return each field's values by batch, for rows of `seq_len` that are packed from pieces.

    A number is repeated for each token, and is null on padding. A text is listed once for each
    piece of a row.
    """
    columns, lengths, counts = {}, pieces.lengths, pieces.counts
    assert counts is not None
    for name, field in fields.items():
        values = _values(field, pieces.rows)
        if pieces.is_erased is not None:
            values = _with_nulls(values, pieces.is_erased)
        if isinstance(values, list):
            columns[name] = per_batch(per_batch(values, counts), sizes)
        else:
            used = np.add.reduceat(lengths, edges_of(counts)[:-1])
            columns[name] = per_batch(
                in_rows(values.repeat(lengths), used, seq_len, null_of(values)), sizes
            )
    return columns


def _values(field: Field, stored: Array) -> Array | list[str | None]:
    if not isinstance(field, ScalarColumn):
        return strings(field, stored)
    values, missing = field.take(stored)
    values[missing] = null_of(values)
    return values


def _with_nulls(values: Array | list[str | None], is_null: Array) -> Array | list[str | None]:
    if isinstance(values, list):
        return [None if null else value for value, null in zip(values, is_null, strict=True)]
    return np.where(is_null, null_of(values), values)


def null_of(values: Array) -> float:
    return np.nan if values.dtype.kind == "f" else NO_LOSS
