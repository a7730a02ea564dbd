"""A view whose rows are stretches of stored texts: what a resume finds left of them."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from loaders.format.columns import Array, Column, Field, Gathered, ScalarColumn
from loaders.format.rows import classify
from loaders.split import Split
from loaders.views.ordering import Ordering
from loaders.views.parts import ViewParts


@dataclass(frozen=True, eq=False, repr=False)
class Fragments(Split):
    """It is only for loaders, which read it through `column` and `field`, by position."""

    skips: Array
    lengths: Array

    @classmethod
    def of(cls, view: Split, skips: Array, lengths: Array) -> "Fragments":
        own: list[Any] = [getattr(view, field.name) for field in fields(Split)]
        own += [skips, lengths]
        return cls(*own)

    def __reduce__(self) -> tuple[Any, ...]:
        view = Split(*(getattr(self, field.name) for field in fields(Split)))
        return Fragments.of, (view, self.skips, self.lengths)

    @cached_property
    def parts(self) -> ViewParts:
        return _FragmentParts(self)

    @cached_property
    def _ordering(self) -> Ordering:
        groups = self.group_of(self.stored(np.arange(len(self))))
        classes, order = classify(groups, [self.lengths])
        return Ordering(classes, order.__getitem__)

    def column(self, whole: Column) -> Column:
        return _Texts(whole, self)

    def field(self, whole: Field) -> Field:
        return _Numbers(whole, self) if isinstance(whole, ScalarColumn) else _Strings(whole, self)


class _FragmentParts(ViewParts):
    def __init__(self, view: Fragments) -> None:
        super().__init__(view.rows, view._selection)
        self._lengths = view.lengths

    def classified(self, part: int) -> tuple[Array, Array | None]:
        own = self.positions(np.array([part]), np.arange(self.counts[part]))
        return classify(np.full(len(own), self.groups[part]), [self._lengths[own]])

    def tables(self, parts: Array) -> list[Array]:
        return [self.classified(part)[0] for part in parts]


@dataclass(frozen=True)
class _Texts:
    whole: Column
    view: Fragments

    def lengths(self, rows: Array) -> Array:
        return self.view.lengths[rows]

    def gather(
        self, rows: Array, skips: Array | None = None, most: Array | int | None = None
    ) -> Gathered:
        more, view = 0 if skips is None else skips, self.view
        values, starts, _ = self.whole.gather(view.stored(rows), view.skips[rows] + more, most)
        return Gathered(values, starts, view.lengths[rows] - more)


@dataclass(frozen=True)
class _Strings:
    whole: Column
    view: Fragments

    def lengths(self, rows: Array) -> Array:
        return self.whole.lengths(self.view.stored(rows))

    def gather(
        self, rows: Array, skips: Array | None = None, most: Array | int | None = None
    ) -> Gathered:
        return self.whole.gather(self.view.stored(rows), skips, most)


@dataclass(frozen=True)
class _Numbers(ScalarColumn):
    whole: ScalarColumn
    view: Fragments

    def take(self, rows: Array) -> tuple[Array, Array]:
        return self.whole.take(self.view.stored(rows))
