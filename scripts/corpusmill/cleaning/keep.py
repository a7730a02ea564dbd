"""Which values meet a condition of `clean.keep`."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import to_numpy
from corpusmill.config.keep import Condition
from loaders.format.columns import Array

_SIGN = np.uint64(2**63)


def failing(condition: Condition, values: pa.Array) -> Array:
    """bool [rows], by all of the condition but `top`. A null fails."""
    fails = to_numpy(values.is_null(nan_is_null=True)).copy()
    is_integer = pa.types.is_integer(values.type)
    # Integers are compared as integers: a float cannot tell large ones apart.
    if (least := condition.min) is not None:
        fails |= to_numpy(values.fill_null(0)) < (math.ceil(least) if is_integer else least)
    if (most := condition.max) is not None:
        fails |= to_numpy(values.fill_null(0)) > (math.floor(most) if is_integer else most)
    if condition.one_of is not None:
        fails |= ~_among(values, condition.one_of)
    if condition.not_in is not None:
        fails |= _among(values, condition.not_in)
    return fails


def _among(values: pa.Array, listed: tuple[str | int | float, ...]) -> Array:
    if pa.types.is_large_string(values.type):
        return to_numpy(pc.is_in(values, pa.array(listed, values.type)))
    numbers = to_numpy(values.fill_null(0))
    if pa.types.is_integer(values.type):
        listed = tuple(int(value) for value in listed if value == int(value))
    return np.isin(numbers, np.array(listed, numbers.dtype))


def rank_keys(values: pa.Array) -> Array:
    """uint64 [rows], in which a higher value has a lower key. A null has any."""
    numbers = to_numpy(values.fill_null(0))
    bits = (numbers + 0).view(np.uint64)  # the sum makes 0.0 of -0.0
    if numbers.dtype.kind == "i":
        return np.asarray(~(bits ^ _SIGN))
    return np.where(bits >= _SIGN, bits, ~(bits ^ _SIGN))
