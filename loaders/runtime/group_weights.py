"""PairLoader's `weights` and `temperature`, from the user's keys to each group's rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.manifest import Group
from loaders.plans.sampling import quotas
from loaders.runtime.options import number_between
from loaders.views.view import View

Weights = Mapping[Any, float]  # by corpus name or by (source_lang, target_lang)


def pair_numbers(groups: Sequence[Group]) -> Array:
    """Return, for each group, the number of its pair of languages."""
    langs = [group.langs for group in groups]
    numbers = {pair: number for number, pair in enumerate(dict.fromkeys(langs))}
    return np.array([numbers[pair] for pair in langs])


def _name(group: Group) -> str:
    return f"{group.corpus} {'-'.join(group.langs)}"


def group_weights(split: View, weights: Weights) -> dict[str, float]:
    """Return the weights that are not 1, by group. One that two keys name gets their product."""
    known = [*dict.fromkeys(key for group in split.groups for key in (group.corpus, group.langs))]
    if not isinstance(weights, Mapping):
        raise InputError(f"weights={weights!r}: give a dict, such as {{{known[0]!r}: 2}}.")
    result = np.ones(len(split.groups))
    for key, weight in weights.items():
        if key not in known:
            raise InputError(
                f"weights names {key!r}, which is no corpus or pair of this dataset. Choose from: "
                f"{', '.join(map(repr, known))}."
            )
        named = [key in (group.corpus, group.langs) for group in split.groups]
        result[named] *= number_between(f"weights[{key!r}]", weight, 0, 1e18)
    by_group = zip(split.groups, result.tolist(), strict=True)
    return {_name(group): weight for group, weight in by_group if weight != 1}


def group_quotas(view: View, weights: Mapping[str, float], temperature: float) -> Array:
    """Return the rows that each group gives to an epoch, under what `group_weights` returned."""
    counts = np.zeros(len(view.groups), np.int64)
    np.add.at(counts, view.parts.groups, view.parts.counts)
    by_group = np.array([weights.get(_name(group), 1.0) for group in view.groups])
    if not by_group[counts > 0].any():
        raise InputError("weights are 0 for every row. Give some corpus or pair more.")
    return quotas(counts, pair_numbers(view.groups), by_group, temperature)
