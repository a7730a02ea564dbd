"""Transforms one after another, with another draw for each row that does not fit its room."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from loaders.format.columns import Array
from loaders.transforms.chance import rekeyed
from loaders.transforms.pieces_of_rows import replaced, taken
from loaders.transforms.transform import Drafts, Sides, Transform

_ATTEMPTS = 4
_ALL = slice(None)
_PASSED_OVER = -1  # in place of a variant


class Chain:
    """A case says which variant of each step a row gets, if any.

    A row's chance, from 0 up to 1, decides its case. So a plan can give rows of different cases
    different room, and the few in upper case do not make all batches wide.
    """

    def __init__(self, steps: Sequence[Transform]) -> None:
        self.steps = tuple(steps)
        cases = list(product(*map(_outcomes, steps)))
        self._variants = np.array([[variant for variant, _ in case] for case in cases], np.int64)
        self.odds = np.array([math.prod(odds for _, odds in case) for case in cases])
        self.case_starts = np.append(0, self.odds.cumsum()[:-1])  # the lowest chance of each

    def cases(self, chances: Array) -> Array:
        return np.asarray(self.case_starts.searchsorted(chances, "right") - 1)

    def draw(self, rows: Drafts, cases: Array) -> Sides:
        """Return each row's first draw that fits its room. After some attempts it stays plain."""
        if rows.room is None:
            return self.attempt(rows, cases)
        sides, waiting = rows.sides, np.arange(len(rows))
        for attempt in range(_ATTEMPTS):
            drafts = rows[waiting]
            if attempt:
                drafts = replace(drafts, keys=rekeyed(drafts.keys, attempt))
            drawn = self.attempt(drafts, cases[waiting])
            fits = np.all([ids.lengths <= rows.room[x][waiting] for x, ids in drawn.items()], 0)
            sides = {
                side: replaced(sides[side], waiting[fits], taken(ids, np.flatnonzero(fits)))
                for side, ids in drawn.items()
            }
            if not len(waiting := waiting[~fits]):
                break
        return sides

    def attempt(self, rows: Drafts, cases: Array, steps: slice = _ALL) -> Sides:
        """Return one draw of each row, by all steps or by some."""
        sides = dict(rows.sides)
        for number, step in list(enumerate(self.steps))[steps]:
            keys = rekeyed(rows.keys, _ATTEMPTS + number)
            for variant in range(len(step.odds)):
                if len(chosen := np.flatnonzero(self._variants[cases, number] == variant)):
                    drafts = replace(rows, sides=sides, keys=keys)[chosen]
                    for side, ids in step.draw(drafts, variant).items():
                        sides[side] = replaced(sides[side], chosen, ids)
        return sides


def _outcomes(step: Transform) -> list[tuple[int, float]]:
    outcomes = [*enumerate(step.odds), (_PASSED_OVER, 1 - sum(step.odds))]
    return [(variant, odds) for variant, odds in outcomes if odds > 1e-12]
