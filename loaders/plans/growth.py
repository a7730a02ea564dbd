"""Planning for rows that a transform makes longer, by an amount that differs in each epoch.

Some draws need far more room than others, as a row in upper case does. A row's chance, from 0 up
to 1, decides its case. The n rows of a class take turns in n slots, and the row in slot j gets a
chance from j / n up to (j + 1) / n. So each row's chance is uniform, and yet each case has the same
slots in every epoch.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import Keys, below, draw_key, keys_for
from loaders.plans.runs import edges_of, locate
from loaders.plans.spans import Spans


class Growth(Protocol):
    """All that a layout knows of a split's transforms. Its tables are class tables."""

    @property
    def train(self) -> bool:
        """Whether each epoch has other draws."""

    @property
    def case_starts(self) -> Array:
        """The lowest chance of each case."""

    @property
    def identity(self) -> object:
        """A value that is equal for two that give all rows the same room."""

    def most(self, table: Array, cases: Array | int = 0) -> Array:
        """Return the table with the lengths that no draw of these cases or later ones passes."""

    def mean(self, table: Array) -> Array:
        """Return the table with the lengths that draws have on average."""


class CaseSlots:
    """The slots of a table's classes, case by case."""

    def __init__(self, growth: Growth, table: Array, spans_at: Callable[[Array], Spans]) -> None:
        """`spans_at` gives the rows at some ordinals in the table."""
        self._growth, self._spans_at, self._counts = growth, spans_at, table[:, -1]
        starts = np.ceil(self._counts[:, None] * np.append(growth.case_starts, 1))
        counts = np.diff(starts.astype(np.int64), axis=1)
        classes, self._cases = counts.nonzero()
        self.table = growth.most(table[classes], self._cases)
        self.table[:, -1] = counts[classes, self._cases]
        self._edges, self._class_edges = edges_of(self.table[:, -1]), edges_of(self._counts)
        self._names = np.zeros(len(table), np.uint64)  # which do not depend on the window
        for column in table.T:
            self._names = keys_for(self._names, column)

    def spans(self, ordinals: Array, keys: Keys) -> Spans:
        """Return the rows at these ordinals in `self.table`, with their chances."""
        starts = self._growth.case_starts
        if len(starts) == 1:
            return self._spans_at(ordinals)
        classes, slots = locate(self._class_edges, ordinals)
        class_keys, counts = self._class_keys(classes, keys), self._counts[classes]
        rows = (slots + below(class_keys, counts)) % counts
        chances = (slots + below(keys_for(class_keys, rows), 2**20) / 2**20) / counts
        lowest = starts[self._cases[locate(self._edges, ordinals)[0]]]  # whatever the rounding
        spans = self._spans_at(self._class_edges[classes] + rows)
        return replace(spans, chances=np.maximum(chances, lowest))

    def ordinals_of(self, ordinals: Array, keys: Keys) -> Array:
        """Return the ordinals in `self.table` of the rows at these in the table that was given."""
        if len(self._growth.case_starts) == 1:
            return ordinals
        classes, rows = locate(self._class_edges, ordinals)
        counts = self._counts[classes]
        slots = (rows - below(self._class_keys(classes, keys), counts)) % counts
        return np.asarray(self._class_edges[classes] + slots)

    def _class_keys(self, classes: Array, keys: Keys) -> Array:
        key = draw_key(keys.seed, keys.epoch, self._growth.train, "cases")
        return keys_for(key, self._names[classes])
