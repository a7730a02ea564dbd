"""Which rows of a view meet conditions on their fields."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.conditions import CONDITION_KEYS, meets
from loaders.format.schema import FieldType, require_fields
from loaders.views.frames import field_values
from loaders.views.view import View

_AT_ONCE = 1 << 18  # rows

Condition = dict[str, Any]


def meeting(split: View, where: object) -> Array:
    """Return whether each row of the view meets the conditions. A null meets none."""
    types = {name: spec.type for name, spec in split.rows.schema.of_kind("field").items()}
    if not isinstance(where, Mapping):
        raise InputError(f"where={where!r}: give a dict, such as {{'score': {{'min': 0.7}}}}.")
    require_fields("where", where, types)
    for name in where:
        _refuse_corpora_without(split, name)
    conditions = {name: _condition(name, types[name], given) for name, given in where.items()}

    met, parts = np.ones(len(split), bool), split.parts
    # A segment at a time, which is all that a stage may have room for.
    for part, count in enumerate(parts.counts.tolist()):
        for first in range(0, count, _AT_ONCE):
            within = np.arange(first, min(first + _AT_ONCE, count))
            positions = parts.positions(np.array([part]), within)
            for name, condition in conditions.items():
                values = field_values(split.rows.fields[name], split.stored(positions))
                met[positions] &= meets(values, condition)
    return met


def _refuse_corpora_without(split: View, field: str) -> None:
    """Refuse a view with rows of a corpus that lacks the field, as they could go or stay."""
    if not (without := split.corpora_without(field)):
        return
    in_view = dict.fromkeys(split.groups[group].corpus for group in split.classes[:, 0].tolist())
    if lacking := [corpus for corpus in in_view if corpus in without]:
        others = [corpus for corpus in in_view if corpus not in without]
        cure = f"Select the others: select(corpus={others!r}, where=...). " if others else ""
        raise InputError(
            f"where names {field!r}, which the rows of {', '.join(map(repr, lacking))} do not "
            f"have. {cure}To keep those rows, use select(corpus={lacking!r}) as a source of a Mix."
        )


def _condition(name: str, kind: FieldType | None, given: object) -> Condition:
    if not isinstance(given, Mapping):
        given = {"in": given if isinstance(given, list | tuple | set | frozenset) else [given]}
    if not given or given.keys() - set(CONDITION_KEYS):
        raise InputError(f"where[{name!r}]={given!r}: give any of {', '.join(CONDITION_KEYS)}.")
    condition: Condition = {}
    for key, value in given.items():
        is_bound = key in ("min", "max")
        if not is_bound and not isinstance(value, list | tuple | set | frozenset | np.ndarray):
            raise InputError(f"where[{name!r}][{key!r}]={value!r}: give a list of values.")
        wanted = str if kind == "text" else Integral if kind == "integer" and not is_bound else Real
        for item in [value] if is_bound else value:
            if not isinstance(item, wanted) or (isinstance(item, float) and math.isnan(item)):
                raise InputError(
                    f"where[{name!r}] has {item!r}, but the field's type is {kind}. Give values "
                    f"of that type, or change its `type` in the corpus's `fields`."
                )
        condition[key] = value if is_bound else list(value)
    return condition
