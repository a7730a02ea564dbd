"""A whole run, in all its periods: where each batch's number leads."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from loaders.errors import InputError
from loaders.plans.runs import NEVER
from loaders.plans.steps import Steps
from loaders.runtime.notices import warn
from loaders.runtime.omissions import BatchNumber, Omissions
from loaders.runtime.run import Ranks, Run
from loaders.runtime.state import Position


class SourcePoint(NamedTuple):
    """A place between two rows of a source."""

    unit: int
    rows: int  # of that unit, which lie before the point

    @property
    def units_begun(self) -> int:
        """The number of units that have a row before the point."""
        return self.unit + (self.rows > 0)


@dataclass(frozen=True)
class Stint:
    """Batches in a row that have one epoch, period, world size and set of excluded rows."""

    run: Run
    epoch: int
    steps: Steps
    offset: int  # a batch's number in the epoch, less its number in `steps`
    first: int  # in the epoch
    end: int

    def by_source(self) -> Iterator[tuple[int, SourcePoint, SourcePoint]]:
        """Yield each source that gives these batches anything, with where that starts and ends."""
        starts, ends = map(self._points, (self.first, self.end))
        for source, (start, end) in enumerate(zip(starts, ends, strict=True)):
            if start < end:
                yield source, start, end

    def _points(self, batch: int) -> list[SourcePoint]:
        units, rows = self.steps.plan.next_units(*self.steps.taken_before(batch - self.offset))
        return list(map(SourcePoint, units.tolist(), rows.tolist()))


@dataclass(frozen=True)
class Timeline:
    run: Run
    ranks: Ranks  # of its last period
    omissions: Omissions

    def holding(self, position: Position) -> tuple[Run, Ranks]:
        """Return the run as it was at a batch, or refuse a number that no batch has."""
        periods = self.run.history.periods
        begun = [
            number for number, period in enumerate(periods) if period.begins <= position.next_batch
        ]
        run, ranks = self._period(begun[-1])
        steps, number = run.steps(ranks, position)
        if not steps.has(number):
            raise InputError(
                f"Epoch {position.epoch} has no batch {position.batch:,}. Batches count from 0 in "
                f"each epoch, over all ranks: step s of rank r is batch s * world_size + r."
            )
        return run, ranks

    def stints(
        self, first: BatchNumber, end: BatchNumber, member: int | None = None
    ) -> Iterator[Stint]:
        """Yield the batches from `first` up to `end`, without those that were skipped.

        With `member`, the number of one of the run's known splits, only periods that had it count.
        """
        periods = self.run.history.periods
        ends = [*(period.begins for period in periods[1:]), end]
        for number, (period, period_end) in enumerate(zip(periods, ends, strict=True)):
            low, high = max(first, period.begins), min(end, period_end)
            if low >= high or (member is not None and member not in period.members):
                continue
            if period.CAN_BE_LOOKED_UP:
                yield from self._stints(*self._period(number), low, high)
            else:
                warn(
                    f"An earlier release ran this up to batch {period_end[1]:,} of epoch "
                    f"{period_end[0]}. The answer has only the batches from there on."
                )

    def _period(self, number: int) -> tuple[Run, Ranks]:
        if number == len(self.run.history.periods) - 1:
            return self.run, self.ranks
        run = self.run.earlier(number)
        return run, run.period.ranks

    def _stints(
        self, run: Run, ranks: Ranks, first: BatchNumber, end: BatchNumber
    ) -> Iterator[Stint]:
        skipped = self.omissions.skipped
        cuts = {change.begins for change in ranks}
        cuts |= {exclusion.begins for exclusion in self.omissions.exclusions}
        cuts |= {number for batches in skipped for number in batches}
        cuts |= {(epoch + 1, 0) for epoch in range(first[0], end[0])}
        edges = sorted({first, end, *(cut for cut in cuts if first < cut < end)})
        for (epoch, low), (end_epoch, high) in pairwise(edges):
            if any(batches.first <= (epoch, low) < batches.end for batches in skipped):
                continue
            steps, number = run.steps(ranks, Position(epoch, low))
            offset, high = low - number, high if end_epoch == epoch else NEVER
            if high == NEVER or not steps.has(high - 1 - offset):
                high = offset + len(steps) * steps.world_size
            if low < high:
                yield Stint(run, epoch, steps, offset, low, high)
