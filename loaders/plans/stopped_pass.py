"""What a pass has left at a change of options. Only its current window is touched."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from loaders.plans.keys import Keys
from loaders.plans.layout import Arrangement
from loaders.plans.passes import Pass
from loaders.plans.slots_left import SlotsLeft
from loaders.plans.source import Dealer, PassStart, Source
from loaders.plans.windows import Portion, Window, rows_left

_PORTION_ROWS = 1 << 18  # of a window, that are listed at once


@dataclass(frozen=True, eq=False)
class StoppedPass:
    """Where a source stood in a pass when the options changed."""

    pass_: Pass
    keys: Keys
    unit: int  # the next that it would have given
    skip: int  # the rows of that unit that were taken
    slot_order: object  # from `Options.slot_order`, under the options of that time

    def in_the_same_slots(self, dealer: Dealer) -> Source | None:
        """Return the source that goes on under a layout with the same row in each slot, if any."""
        if self.pass_.layout.cut_options == dealer.layout.cut_options and not self.skip:
            return Source(dealer, PassStart(self.keys, self.pass_.windows, self.unit))
        return Source(dealer, PassStart(self.keys, self.slots_left()))

    def slots_left(self) -> list[Window]:
        """Return the windows that are left. The first notes which of its slots are taken."""
        if (number := self._current_window()) is None:
            return []
        pass_, (window, *later) = self.pass_, self.pass_.windows[number:]
        if self._has_begun(number):
            units = np.arange(self.unit - pass_.first_unit(number) + 1)
            slots, sizes = pass_.arrangement(number).slots(units, pass_.keys_of(number, self.keys))
            sizes[-1] = self.skip
            slots_left = (window.slots_left or SlotsLeft.everything()).without(slots, sizes)
            window = replace(window, slots_left=slots_left)
        return [window, *later]

    def rows_left(self, in_portions: bool) -> list[Window]:
        """Return the windows that are left, for any layout. The first lists the rows that it has.

        With `in_portions`, a large one gives way to several, each of which reads all its segments.
        Otherwise it is read once, one segment after another.
        """
        if (number := self._current_window()) is None:
            return []
        pass_, (window, *later) = self.pass_, self.pass_.windows[number:]
        if not self._has_begun(number) and window.slots_left is None:
            return [window, *later]
        first = pass_.first_unit(number)
        taken, units = self.unit - first, pass_.first_unit(number + 1) - first
        arrangement = pass_.arrangement(number)
        count = -(-arrangement.rows.count // _PORTION_ROWS)
        if not in_portions or count <= 1:
            rows = window.listed(pass_.source, pass_.layout.extent)
            arrangement = pass_.layout.arrange(rows, window.slots_left)
            return [self._listed(number, arrangement, taken, units), *later]
        keys, start = pass_.keys_of(number, self.keys), pass_.edges.start(number)
        starts = arrangement.portion_starts(units, count, keys, start)
        edges = np.unique(np.append(starts.clip(taken, units), units)).tolist()
        listings = (partial(self._listed, number, arrangement, *ends) for ends in pairwise(edges))
        return [*(Portion(window.number, window.parts, listing=x) for x in listings), *later]

    def _current_window(self) -> int | None:
        pass_, unit = self.pass_, self.unit
        if not pass_.windows or (unit and pass_.count_up_to(unit + 1) <= unit):
            return None
        return int(pass_.windows_of(np.array([unit]))[0][0]) if unit or self.skip else 0

    def _has_begun(self, number: int) -> bool:
        """Return whether anything is taken of the current window, if only by the one before it."""
        offset = self.unit * self.pass_.layout.step
        return bool(self.skip) or offset > self.pass_.edges.start(number)

    def _listed(self, number: int, arrangement: Arrangement, low: int, high: int) -> Window:
        """Return a window of what the current one's units from `low` up to `high` have left."""
        pass_, window, left = self.pass_, self.pass_.windows[number], {}
        if low < high:
            skip = self.skip if pass_.first_unit(number) + low == self.unit else 0
            keys, start = pass_.keys_of(number, self.keys), pass_.edges.start(number)
            spans = arrangement.spans_left(np.arange(low, high), skip, keys, start)
            rows, extent = arrangement.rows, pass_.layout.extent
            used = rows.used_places(spans.rows, extent)
            left = rows_left(pass_.source.split, rows.resolved(spans), used, extent)
        parts = window.parts[np.isin(window.parts, list(left))]
        return Window(window.number, parts, window.is_scattered, left)
