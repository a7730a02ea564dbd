"""A source of a mix: its loader's batches, epoch after epoch, as one sequence of units."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from loaders.format.columns import Array
from loaders.plans.phases import NEVER
from loaders.runtime.course import SplitCourse

# Under the options of which change (or of none yet, by the next number), a source went up to which
# epoch, batch, and row of that batch. The last says where it stands, and the others what it has
# had of that epoch.
Stops = list[list[int]]


@dataclass(frozen=True, eq=False)
class MixSource:
    name: str
    course: SplitCourse
    stops: Stops

    @cached_property
    def count(self) -> int:
        """The units in a whole epoch."""
        return len(self.course.fresh().planned(0)[0].bounds)

    @cached_property
    def tokens(self) -> int:
        return self.course.loader._epoch_tokens()

    @property
    def mean(self) -> Fraction:
        return Fraction(self.tokens, self.count)

    @cached_property
    def _start(self) -> tuple[int, int, int]:
        """Its epoch, the units that it has had of that epoch's plan, and those that are left."""
        if not self.stops:
            return 0, 0, self.count
        _, epoch, batch, _ = self.stops[-1]
        had = batch - self.course.first(epoch)
        return epoch, had, len(self.course.planned(epoch)[0].bounds) - had

    def limit(self, max_epochs: float | None) -> int:
        """The units that it may still give."""
        if max_epochs is None:
            return NEVER
        epoch, _, left = self._start
        more = left + round((max_epochs - epoch - 1) * self.count)
        return min(max(more, 0), NEVER) if epoch < max_epochs else 0

    def locate(self, units: Array) -> tuple[Array, Array]:
        """Each unit's epoch, and its batch in that epoch's plan."""
        epoch, had, left = self._start
        if units.max() < left:
            return np.full(len(units), epoch), had + units
        later, batches = np.divmod(units - left, self.count)
        is_first = units < left
        return np.where(is_first, epoch, epoch + 1 + later), np.where(
            is_first, had + units, batches
        )

    def stops_after(self, units: int, skip: int, change: int) -> Stops:
        if not (units or skip):
            return self.stops
        (epoch,), (batch,) = (own.tolist() for own in self.locate(np.array([units])))
        earlier = self.stops[: len(self.stops) - self.course.is_unbroken]
        stop = [change, epoch, self.course.first(epoch) + batch, skip]
        return [*earlier, stop] if epoch == self._start[0] else [stop]
