"""Whether a field's values meet a condition. `clean.keep` and `select(where=...)` both ask here."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loaders.format.columns import Array

CONDITION_KEYS = "min", "max", "in", "not_in"


def meets(values: pa.Array, condition: Mapping[str, Any]) -> Array:
    """Return bool [values]. `condition` has some of CONDITION_KEYS. A null or a NaN meets none."""
    met: Array = ~values.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    if (least := condition.get("min")) is not None:
        met &= _numbers(values) >= (math.ceil(least) if _is_whole(values, least) else least)
    if (most := condition.get("max")) is not None:
        met &= _numbers(values) <= (math.floor(most) if _is_whole(values, most) else most)
    if (listed := condition.get("in")) is not None:
        met &= _among(values, listed)
    if (listed := condition.get("not_in")) is not None:
        met &= ~_among(values, listed)
    return met


def _numbers(values: pa.Array) -> Array:
    return np.asarray(values.fill_null(0).to_numpy(zero_copy_only=False))


def _is_whole(values: pa.Array, bound: float) -> bool:
    """Integers are compared as integers, since a float cannot tell large ones apart."""
    return pa.types.is_integer(values.type) and math.isfinite(bound)


def _among(values: pa.Array, listed: Collection[Any]) -> Array:
    if pa.types.is_large_string(values.type):
        found = pc.is_in(values, pa.array(listed, values.type))
        return np.asarray(found.to_numpy(zero_copy_only=False))
    numbers = _numbers(values)
    if pa.types.is_integer(values.type):
        listed = [int(value) for value in listed if value == int(value)]
    return np.isin(numbers, np.array(listed, numbers.dtype))
