"""The options that every loader takes, and the checks that give a bad option one clear message."""

import numbers
from collections.abc import Sequence, Set
from typing import TypedDict

import numpy as np
import torch

from loaders.errors import InputError
from loaders.format.columns import Array


class Common(TypedDict, total=False):
    """The keyword arguments of Loader."""

    seed: int
    shuffle: bool | None
    rank: int | None
    world_size: int | None
    distribute: bool | None
    drop_last: bool
    num_workers: int
    prefetch: int
    device: str | int | torch.device | None
    with_index: bool | None
    with_fields: Sequence[str]
    window_mb: float
    accumulate: int | None


def int_at_least(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name}={value!r}: give a whole number, {least} or more.")
    return int(value)


def optional_int(name: str, value: object, least: int) -> int | None:
    return None if value is None else int_at_least(name, value, least)


def number_between(name: str, value: object, low: float, high: float) -> float:
    number = float(value) if isinstance(value, numbers.Real) else float("nan")
    if isinstance(value, bool) or not low <= number <= high:
        raise InputError(f"{name}={value!r}: give a number from {low:g} to {high:g}.")
    return number


def boolean(name: str, value: object) -> bool:
    if value not in (True, False):
        raise InputError(f"{name}={value!r}: give True or False.")
    return bool(value)


def optional_boolean(name: str, value: object) -> bool | None:
    return None if value is None else boolean(name, value)


def row_numbers(index: object, rows: int) -> Array:
    """Return a row's number, some numbers or a mask as numbers. A negative one is refused."""
    if isinstance(index, Set):
        index = list(index)
    given = np.atleast_1d(np.asarray(index.cpu() if isinstance(index, torch.Tensor) else index))
    if given.dtype == bool and given.shape == (rows,):
        return np.flatnonzero(given)
    if given.ndim > 1 or (given.size and given.dtype.kind not in "iu"):
        raise InputError(
            f"index={index!r:.80}: give the numbers of rows, such as a frame's column `index`, or "
            f"a mask of all {rows:,}."
        )
    if len(outside := given[(given < 0) | (given >= rows)]):
        raise InputError(
            f"There is no row {outside[0]:,} among that source's {rows:,}. Give numbers from 0 in "
            f"the split or view that the loader has."
        )
    return given.astype(np.int64)
