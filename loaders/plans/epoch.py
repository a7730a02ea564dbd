"""The batches of one epoch, the same on every rank."""

from dataclasses import dataclass

import numpy as np

from loaders.format.columns import Array
from loaders.plans.passes import RowLimits
from loaders.plans.runs import NEVER, expand, indices_by_value
from loaders.plans.schedule import Schedule


@dataclass(frozen=True)
class Units:
    """The units that make some batches, in their order. Each array is [units]."""

    batches: Array  # the index of each one's batch among those
    sources: Array
    numbers: Array  # in their sources
    limits: RowLimits | None  # where a unit is a batch

    def __getitem__(self, chosen: Array | slice) -> "Units":
        limits = self.limits and (self.limits[0][chosen], self.limits[1][chosen])
        return Units(self.batches[chosen], self.sources[chosen], self.numbers[chosen], limits)


class EpochPlan:
    """Where units are rows, a batch is `batch_size` entries of the schedule, and otherwise one."""

    def __init__(self, schedule: Schedule, batch_size: int | None, drop_last: bool) -> None:
        self.schedule, self._batch_size, self._drop_last = schedule, batch_size, drop_last
        self._entries, self._is_counted = 0, False

    def __len__(self) -> int:
        return self.at_most(NEVER)

    def at_most(self, batches: int) -> int:
        """Return so many, or all that there are. It may cost much less than counting them all."""
        size = self._batch_size or 1
        if batches * size <= self._entries:  # as at most steps
            return batches
        full, rest = divmod(self._entries_up_to(batches * size), size)
        return full + (rest > 0 and not self._drop_last)

    def entry_of(self, batch: int, skip: int) -> int:
        """Return the entry that holds the row of a batch that follows its first `skip`."""
        return self._entries_up_to(batch * self._batch_size + skip if self._batch_size else batch)

    def next_units(self, batch: int, skip: int) -> tuple[Array, Array]:
        """Return each source's next unit from that row on, and how many of its rows are taken."""
        entry = self.entry_of(batch, skip)
        units, skips = self.schedule.next_units(entry)
        if skip and not self._batch_size:
            skips = skips.copy()
            skips[self.schedule.at(np.array([entry]))[0]] += skip
        return units, skips

    def sizes(self, batches: Array) -> Array:
        """Return the number of rows in each batch."""
        if size := self._batch_size:
            end = self._entries_up_to((int(batches.max()) + 1) * size)
            return np.asarray(np.minimum(end - batches * size, size))
        sources, units = self.schedule.at(batches)
        sizes = np.empty_like(batches)
        for source, indices in indices_by_value(sources):
            sizes[indices] = self.schedule.sources[source].sizes(units[indices])
        if limits := self.schedule.row_limits(sources, units):
            return np.asarray(np.minimum(sizes, limits[1]) - limits[0])
        return sizes

    def units(self, batches: Array, limits: RowLimits) -> Units:
        """Return the units of some batches, of which only the rows within `limits` count."""
        indices, (skips, ends) = np.arange(len(batches)), limits
        if size := self._batch_size:
            counts = np.minimum(self.sizes(batches), ends) - skips
            entries = expand(batches * size + skips, counts)
            return Units(indices.repeat(counts), *self.schedule.at(entries), None)
        sources, units = self.schedule.at(batches)
        if in_epoch := self.schedule.row_limits(sources, units):
            limits = in_epoch[0] + skips, np.minimum(in_epoch[1], in_epoch[0] + ends)
        return Units(indices, sources, units, limits)

    def batches_of(self, source: int, units: Array, rows: Array) -> tuple[Array, Array]:
        """Return the batch that holds a row of each of a source's units, and its row there."""
        entries = self.schedule.entries_of(source, units)
        if self._batch_size:
            return np.divmod(entries, self._batch_size)
        in_epoch = self.schedule.row_limits(np.full_like(units, source), units)
        return entries, rows - in_epoch[0] if in_epoch else rows

    def _entries_up_to(self, wanted: int) -> int:
        wanted = min(wanted, NEVER)
        if self._entries < wanted and not self._is_counted:
            known = self.schedule.count_up_to(wanted)
            self._entries = max(self._entries, known)
            self._is_counted = self._is_counted or known < wanted
        return min(self._entries, wanted)
