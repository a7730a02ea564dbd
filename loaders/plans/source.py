"""A source: passes over its rows, for ever, as one sequence of units. It knows no other source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loaders.format.columns import Array
from loaders.plans.dealing import is_one_window
from loaders.plans.keys import Keys, derive, draw_key
from loaders.plans.layout import Layout
from loaders.plans.passes import Pass, RowLimits
from loaders.plans.runs import NEVER, equal_runs
from loaders.plans.spans import BatchRows
from loaders.plans.window_rows import SourceRows
from loaders.plans.windows import Window, dealt


@dataclass(frozen=True, eq=False)
class Dealer:
    """Deals a source's parts into the windows of a pass."""

    rows: SourceRows
    layout: Layout
    parts: Array  # of the split
    window_bytes: int
    seed: int
    train: bool
    # A mix finds a unit by arithmetic, for which all of a source's passes must have equally many.
    deals_anew: bool
    kept_apart: int  # for `Pass`

    def whole_pass(self, epoch: int) -> Pass:
        sizes = self.rows.split.parts.sizes[self.parts]
        if self.deals_anew and not is_one_window(sizes, self.window_bytes):
            return self._pass(epoch)
        return self._lasting_pass

    def deal(self, whole: Window, epoch: int) -> list[Window]:
        """Divide the parts of one large window among windows of about `window_bytes`."""
        key = derive(self.seed, epoch, "segments") if self.layout.shuffle else None
        return dealt(self.rows.split, whole, self.window_bytes, self.layout.in_order, key)

    @cached_property
    def _lasting_pass(self) -> Pass:
        return self._pass(0)

    def _pass(self, epoch: int) -> Pass:
        windows = self.deal(Window(0, self.parts), epoch)
        return Pass(self.rows, self.layout, windows, self.kept_apart)


@dataclass(frozen=True, eq=False)
class PassStart:
    """The pass that a source starts in."""

    keys: Keys  # with the pass's epoch
    windows: Sequence[Window] | None = None  # if it is inherited from before a change
    taken: int = 0  # its units that were given before
    has_other_order: bool = False  # so new options may leave out what the old would have given


@dataclass(frozen=True)
class PassUnits:
    """The units from `first` up to `end` of a source's pass, in each of some epochs."""

    pass_: Pass
    epochs: range
    first: int
    end: int

    def windows(self) -> range:
        """Return the numbers of the windows that they read."""
        firsts, lasts = self.pass_.windows_of(np.array([self.first, self.end - 1]))
        return range(firsts[0], lasts[1] + 1)


class Source:
    """The units of all passes over some rows, from 0. Only the first pass may be partial."""

    def __init__(self, dealer: Dealer, start: PassStart) -> None:
        self.dealer, self.start, self.epoch = dealer, start, start.keys.epoch

    @classmethod
    def at_epoch(cls, dealer: Dealer, epoch: int) -> "Source":
        return cls(dealer, PassStart(Keys(dealer.seed, epoch)))

    @cached_property
    def first(self) -> Pass:
        return self._pass(self.start)

    @cached_property
    def later(self) -> Pass:
        return self._pass(self.start_of(self.epoch + 1))

    def start_of(self, epoch: int) -> PassStart:
        """Return how the pass of an epoch starts."""
        return self.start if epoch == self.epoch else PassStart(Keys(self.dealer.seed, epoch))

    def has_equal_units(self, counts_rows: bool) -> bool:
        """Return whether a mix may take all its units to have as many tokens, or as many rows."""
        layout = self.dealer.layout
        return layout.by_row if counts_rows else layout.unit_tokens is not None

    def left(self, wanted: int = NEVER) -> int:
        """Return a number of units that the first pass has left: at least `wanted`, or else all."""
        return self.first.count_up_to(self.start.taken + wanted) - self.start.taken

    def limit(self, max_epochs: float) -> int:
        """Return the units that it may give before it has had so many epochs."""
        more = self.left() + round((max_epochs - self.epoch - 1) * len(self.later))
        return min(max(more, 0), NEVER) if self.epoch < max_epochs else 0

    def locate(self, unit: int) -> tuple[int, int]:
        """Return a unit's epoch, and its number in that epoch's pass."""
        if unit < (left := self.left(unit + 1)):
            return self.epoch, self.start.taken + unit
        if unit == left:
            return self.epoch + 1, 0
        passes, within = divmod(unit - left, len(self.later))
        return self.epoch + 1 + passes, within

    def unit_of(self, epoch: int, within: int) -> int:
        """Undo `locate`."""
        if epoch == self.epoch:
            return within - self.start.taken
        if epoch == self.epoch + 1:  # then no later pass need be counted
            return self.left() + within
        return self.left() + (epoch - self.epoch - 1) * len(self.later) + within

    def passes_between(self, first: int, end: int) -> list[PassUnits]:
        """Return a run of units as the rest of a pass, some whole ones, and the start of one."""
        (epoch, low), (last_epoch, last) = self.locate(first), self.locate(end - 1)
        pass_ = self.first if epoch == self.epoch else self.later
        if epoch == last_epoch:
            return [PassUnits(pass_, range(epoch, epoch + 1), low, last + 1)]
        found = [
            PassUnits(pass_, range(epoch, epoch + 1), low, len(pass_)),
            PassUnits(self.later, range(epoch + 1, last_epoch), 0, len(self.later)),
            PassUnits(self.later, range(last_epoch, last_epoch + 1), 0, last + 1),
        ]
        return [units for units in found if units.epochs]

    def by_pass(self, units: Array) -> Iterator[tuple[Pass, Keys, slice, Array]]:
        """Yield each run of units of one pass: the pass, its keys, the run, and its numbers."""
        last = int(units.max())
        if last < (left := self.left(last + 1)):
            yield self.first, self.start.keys, slice(None), units + self.start.taken
            return
        passes, within = np.divmod(units - left, len(self.later))
        for number, run in equal_runs(np.maximum(passes + 1, 0)):
            if number:
                yield self.later, self._keys(number), run, within[run]
            else:
                yield self.first, self.start.keys, run, units[run] + self.start.taken

    def sizes(self, units: Array) -> Array:
        """Return the number of rows in each unit."""
        runs = self.by_pass(units)
        return np.concatenate([pass_.sizes(numbers, keys) for pass_, keys, _, numbers in runs])

    def batch_rows(self, units: Array, limits: RowLimits | None) -> tuple[BatchRows, Array]:
        """Return the rows of these units end to end, and how many each unit has."""
        dealer, found, counts = self.dealer, [], []
        for pass_, keys, run, numbers in self.by_pass(units):
            key = np.uint64(draw_key(dealer.seed, keys.epoch, dealer.train, dealer.layout.draws))
            within = None if limits is None else (limits[0][run], limits[1][run])
            for spans, index, sizes in pass_.spans(numbers, within, keys):
                stored = spans.of_rows(dealer.rows.split.stored(spans.rows))
                found.append(BatchRows(stored, index, np.full(len(index), key)))
                counts.append(sizes)
        return BatchRows.joined(found), np.concatenate(counts)

    def window_changes(self, units: Array) -> Array:
        """Return the index of each of these units that reads other windows than the one before."""
        firsts, lasts = np.empty_like(units), np.empty_like(units)
        for pass_, _, run, numbers in self.by_pass(units):
            before = 0 if pass_ is self.first else len(self.first.windows)
            first, last = pass_.windows_of(numbers)
            firsts[run], lasts[run] = before + first, before + last
        return 1 + np.flatnonzero((np.diff(firsts) != 0) | (np.diff(lasts) != 0))

    def windows_read(self, units: Array) -> tuple[list[Window], Window | None]:
        """Return the windows that these units read, and the one to read ahead, if any."""
        read: dict[Window, None] = {}
        for pass_, _, _, numbers in self.by_pass(units):
            first, last = pass_.windows_of(np.array([numbers.min(), numbers.max()]))
            read |= dict.fromkeys(pass_.windows[first[0] : last[-1] + 1])
            following = pass_.windows[last[-1] + 1 :][:1]
        return list(read), following[0] if following and len(read) == 1 else None

    # Counting in rows, where a unit may be a batch.

    @cached_property
    def rows_left(self) -> int:
        """The rows that the first pass has left."""
        return self.first.rows - self.first.rows_before(self.start.taken, self.start.keys)

    def rows_before(self, unit: int) -> int:
        epoch, within = self.locate(unit)
        if not (passes := epoch - self.epoch):
            return (
                self.rows_left - self.first.rows + self.first.rows_before(within, self.start.keys)
            )
        begun = self.later.rows_before(within, self._keys(passes))
        return self.rows_left + (passes - 1) * self.later.rows + begun

    def locate_row(self, row: int) -> tuple[int, int]:
        """Return the unit that holds the row with this number, and the rows before it there."""
        if row < self.rows_left:
            in_pass = self.first.rows - self.rows_left + row
            unit, skip = self.first.locate_row(in_pass, self.start.keys)
            return unit - self.start.taken, skip
        if row == self.rows_left:
            return self.left(), 0
        passes, within = divmod(row - self.rows_left, self.later.rows)
        unit, skip = self.later.locate_row(within, self._keys(passes + 1))
        return self.left() + passes * len(self.later) + unit, skip

    def _keys(self, passes: int) -> Keys:
        """Return the keys of the pass that comes so many after the first."""
        return self.start_of(self.epoch + passes).keys

    def _pass(self, start: PassStart) -> Pass:
        dealer = self.dealer
        if start.windows is None:
            return dealer.whole_pass(start.keys.epoch)
        return Pass(dealer.rows, dealer.layout, start.windows)
