"""How many units a source gives in its turns, where its units differ in size.

A turn is worth the source's mean unit. A window whose rows are twice the mean therefore gives a
unit in every second turn, and one of short rows gives several in a turn. That keeps the source's
share steady from window to window. A whole pass has as many turns as units.
"""

from bisect import bisect_left
from functools import lru_cache, partial

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import Keys
from loaders.plans.passes import Pass
from loaders.plans.runs import NEVER, edges_of, equal_runs
from loaders.plans.source import Source

_STRETCH = 32  # units of an unshuffled window that are taken to be alike
_AT_ONCE = 128 * _STRETCH


class Pace:
    """With `counts_rows`, a unit's size is its rows, and otherwise its tokens."""

    def __init__(self, source: Source, counts_rows: bool) -> None:
        self.is_steady = source.has_equal_units(counts_rows)
        if self.is_steady:  # each turn gives one unit
            return
        self._later = later = _PassPace(source.later, Keys(0, 0), counts_rows, None)
        self._first = later
        if source.first is not source.later:
            self._first = _PassPace(source.first, source.start.keys, counts_rows, later)
        self.is_steady = later.is_steady and self._first.is_steady
        self._taken, self._first_turn = source.start.taken, 0
        if self._taken and not self.is_steady:
            turns = range(self._first.turns)
            self._first_turn = bisect_left(turns, self._taken, key=self._first.units_at)

    def units(self, turns: Array) -> Array:
        """Return how many units the source has given after so many turns."""
        if self.is_steady:
            return turns
        first, later, in_first = self._first, self._later, turns + self._first_turn
        passes, within = np.divmod(np.maximum(in_first - first.turns, 0), later.turns)
        units = first.units(np.minimum(in_first, first.turns)) - self._taken
        units += passes * later.turns + later.units(within)
        return np.where(turns > 0, units, 0)

    def turns_for(self, units: int) -> int:
        """Return the fewest turns that give so many units."""
        if self.is_steady or units == NEVER:
            return units
        most = units + self._first.turns + self._later.turns
        return bisect_left(range(most), units, key=lambda turn: self.units(np.array([turn]))[0])


class _PassPace:
    """The turns of one pass. A partial pass has turns of the size of a `whole` pass's."""

    def __init__(
        self, pass_: Pass, keys: Keys, counts_rows: bool, whole: "_PassPace | None"
    ) -> None:
        windows = range(len(pass_.windows) + 1)
        self._unit_edges = np.array([min(pass_.first_unit(n), len(pass_)) for n in windows])
        sizes = [pass_.rows_before_window(n) for n in windows] if counts_rows else pass_.token_edges
        self._mean: float = whole._mean if whole else max(sizes[-1], 1) / max(len(pass_), 1)
        self._turn_edges = np.rint(np.asarray(sizes) / self._mean).astype(np.int64)
        self.turns = int(self._turn_edges[-1])
        # A shuffled window's units come in an order that is even in size. Others must be measured.
        self._measured = None
        if not pass_.layout.shuffle:
            self._measured = lru_cache(2)(partial(_running_sizes, pass_, keys, counts_rows))
        is_even = np.array_equal(self._turn_edges, self._unit_edges)
        self.is_steady = is_even and self._measured is None

    def units_at(self, turn: int) -> int:
        return int(self.units(np.array([turn]))[0])

    def units(self, turns: Array) -> Array:
        windows = self._turn_edges.searchsorted(turns, "right") - 1
        units = self._unit_edges[windows]
        for window, run in equal_runs(np.where(turns > self._turn_edges[windows], windows, -1)):
            if window >= 0:
                first, end = self._turn_edges[window : window + 2].tolist()
                units[run] += self._within(window, turns[run] - first, end - first)
        return np.asarray(np.where(turns > 0, units, 0) if self.turns else units)

    def _within(self, window: int, turns: Array, all_turns: int) -> Array:
        """Return the units that a window has given after some of all its turns."""
        count = int(self._unit_edges[window + 1] - self._unit_edges[window])
        if self._measured is None or not count:
            return np.asarray(turns * count // all_turns)
        sizes = self._measured(window)
        edges = np.minimum(np.arange(len(sizes)) * _STRETCH, count)
        return np.asarray(np.interp(turns * (sizes[-1] / all_turns), sizes, edges), np.int64)


def _running_sizes(pass_: Pass, keys: Keys, counts_rows: bool, window: int) -> Array:
    """Return the size of all units before each stretch of a window, and then that of all."""
    first, end = pass_.first_unit(window), min(pass_.first_unit(window + 1), len(pass_))
    stretches = []
    for low in range(first, end, _AT_ONCE):
        units = np.arange(low, min(low + _AT_ONCE, end))
        ((spans, _, sizes),) = pass_.spans(units, None, keys)
        if not counts_rows:
            room = pass_.layout.extent.used(*pass_.source.sides(spans.rows)) - spans.starts
            firsts = spans.edges[edges_of(sizes)[:-1]]
            sizes = np.add.reduceat(np.minimum(spans.lengths, room).clip(1), firsts)
        stretches.append(np.add.reduceat(sizes, np.arange(0, len(sizes), _STRETCH)))
    return edges_of(np.concatenate(stretches))
