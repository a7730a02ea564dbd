"""Where a source starts in a period, given where the periods before left it.

A cursor counts units of one pass under its own period's options. To go on from it, that pass is
laid out again, and its current window gives up what it has left. Later windows stay as they are.
If the pass was itself inherited, the same is first done for the period before.
"""

from dataclasses import replace
from functools import singledispatch
from itertools import zip_longest

import numpy as np

from loaders.format.columns import Array
from loaders.plans.dealing import largest_window
from loaders.plans.keys import Keys
from loaders.plans.source import Dealer, PassStart, Source
from loaders.plans.stopped_pass import StoppedPass
from loaders.plans.windows import Portion, Window
from loaders.runtime.batching import Batching, Options, Role
from loaders.runtime.notices import quietly
from loaders.runtime.setup import SourceSpec
from loaders.runtime.state import Cursor, History, Period
from loaders.split import Split


class SplitHistory:
    """What the periods of a run have taken of one of its splits."""

    def __init__(self, history: History, number: int, split: Split, kind: type[Options]) -> None:
        self.periods, self.split, self.kind = history.periods, split, kind
        self.seed, self._number = history.splits[number].seed, number
        self._batchings: dict[int, Batching] = {}
        self._stopped: dict[tuple[int, int | None], StoppedPass] = {}

    def last_cursors(self, period: int, group: int | None) -> tuple[int, list[Cursor]]:
        """Return the last period before this one that had these rows, and its cursors on them."""
        for earlier in reversed(range(period)):
            cursors = [
                cursor
                for cursor in self.periods[earlier].end.cursors
                if cursor.split == self._number and (group is None or cursor.group in (None, group))
            ]
            if cursors:
                return earlier, cursors
        return 0, []

    def source(self, period: int, group: int | None, dealer: Dealer, options: Options) -> Source:
        """Return the source of the split, or of one group of it, at the start of a period."""
        if self._ends_sampling_between_epochs(period):
            return Source.at_epoch(dealer, self.periods[period].begins[0])
        source = self._going_on(period, group, dealer, options)
        if group is None or (waiting := self._waiting_pass(period, group)) is None:
            return source
        begun = [] if source.start.windows is None else source.first.windows
        rest = _listed_anew(
            [waiting], dealer, source.epoch, may_be_too_large=True, has_same_rows=True
        )
        return Source(dealer, replace(source.start, windows=[*begun, *rest]))

    def _ends_sampling_between_epochs(self, period: int) -> bool:
        """Return whether a period of the plain split begins an epoch, after one that sampled.

        That epoch must have each row once. So the passes that the groups were in wait until the
        split is sampled again.
        """
        now, (_, cursors) = self.periods[period], self.last_cursors(period, None)
        was_sampled = bool(cursors) and cursors[0].group is not None
        is_plain = was_sampled and not now.mix and self.kind(**now.options).sampling is None
        return is_plain and not now.begins[1]

    def _waiting_pass(self, period: int, group: int) -> StoppedPass | None:
        """Return the pass of a group that has waited for this period to sample again, if any."""
        for earlier in reversed(range(period)):
            if any(cursor.group is not None for cursor in self.periods[earlier].end.cursors):
                _, cursors = self.last_cursors(earlier + 1, group)
                has_waited = self._ends_sampling_between_epochs(earlier + 1)
                if has_waited and cursors and cursors[0].has_begun:
                    return self._stopped_at(earlier, cursors[0])
                break
        return None

    def _going_on(self, period: int, group: int | None, dealer: Dealer, options: Options) -> Source:
        """Return the source that goes on from the last cursors on its rows."""
        earlier, cursors = self.last_cursors(period, group)
        if not cursors:
            return Source.at_epoch(dealer, 0)
        # Groups that become one source are each in an epoch of their own. The loader's stands in.
        joins_groups = group is None and cursors[0].group is not None
        epoch = self.periods[period].begins[0] if joins_groups else cursors[0].epoch
        if not any(cursor.has_begun for cursor in cursors):
            return Source.at_epoch(dealer, epoch)
        # Of groups that are joined, one that has not begun its pass owes it, unless it is ahead.
        owing = [x for x in cursors if x.has_begun or (joins_groups and x.epoch <= epoch)]

        passes = [self._stopped_at(earlier, cursor) for cursor in owing]
        window_mb = self.periods[earlier].options["window_mb"]
        has_shrunk = options.window_mb < window_mb or dealer.window_bytes < owing[0].window_bytes
        has_same_order = passes[0].slot_order == options.slot_order(dealer.layout)
        keeps_slots = owing[0].group == group and has_same_order
        if keeps_slots and has_shrunk:
            keeps_slots = all(_fits(window, dealer) for window in passes[0].pass_.windows)
        if keeps_slots and (source := passes[0].in_the_same_slots(dealer)):
            return source
        windows = _listed_anew(
            passes, dealer, epoch, has_shrunk or joins_groups, owing[0].group == group
        )
        start = PassStart(Keys(dealer.seed, epoch), windows, has_other_order=not has_same_order)
        return Source(dealer, start)

    def _stopped_at(self, period: int, cursor: Cursor) -> StoppedPass:
        if (period, cursor.group) not in self._stopped:
            with quietly():
                self._stopped[period, cursor.group] = stopped_pass(
                    self.periods[period], cursor, self
                )
        return self._stopped[period, cursor.group]

    def laid_out_again(self, period: Period, cursor: Cursor) -> StoppedPass:
        """Return the pass that a cursor is in, under the options of its period."""
        number = next(n for n, other in enumerate(self.periods) if other is period)
        options = self.kind(**period.options)
        role = Role(period.train, period.by_row, bool(period.mix) or cursor.group is not None)
        if number not in self._batchings:
            self._batchings[number] = options.batching(
                period.transformed(self.split, self._number), role
            )
        spec = SourceSpec(0, self.split, cursor.group, cursor.window_bytes)
        dealer = spec.dealer(options, self._batchings[number], role, self.seed, self.split.rows)
        if cursor.is_inherited:
            source = self.source(number, cursor.group, dealer, options)
        else:
            source = Source.at_epoch(dealer, cursor.epoch)
        pass_ = source.first if cursor.epoch == source.epoch else source.later
        keys = pass_.own_keys(source.start_of(cursor.epoch).keys)
        return StoppedPass(pass_, keys, cursor.units, cursor.skip, options.slot_order(pass_.layout))


@singledispatch
def stopped_pass(period: Period, cursor: Cursor, history: SplitHistory) -> StoppedPass:
    """Return the pass that a cursor is in. A subclass of `Period` may register its own way."""
    return history.laid_out_again(period, cursor)


def _listed_anew(
    passes: list[StoppedPass],
    dealer: Dealer,
    epoch: int,
    may_be_too_large: bool,
    has_same_rows: bool,
) -> list[Window]:
    """Return the windows of all that these passes had left, for a layout with other slots.

    There are several passes where groups become one source. Their windows are joined in order.
    """
    windows: list[Window] = []
    keeps_windows = has_same_rows and all(
        not x.is_scattered and (not may_be_too_large or _fits(x, dealer))
        for x in passes[0].pass_.windows
    )
    for together in zip_longest(*(x.rows_left(in_portions=keeps_windows) for x in passes)):
        if keeps_windows and isinstance(together[0], Portion):
            windows.append(together[0])
            continue
        present = [window.in_memory() for window in together if window is not None]
        joined = _joined(present, dealer.parts)
        is_too_large = may_be_too_large and not _fits(joined, dealer)
        if is_too_large or any(window.is_scattered for window in present):
            windows += dealer.deal(joined, epoch)
        elif len(joined.parts):
            windows.append(joined)
    return windows


def _fits(window: Window, dealer: Dealer) -> bool:
    sizes = dealer.rows.split.parts.sizes
    most = largest_window(sizes[dealer.parts], dealer.window_bytes)
    return int(sizes[window.parts].sum()) <= most


def _joined(windows: list[Window], wanted: Array) -> Window:
    """Return one window of all the wanted parts that these have."""
    parts = np.concatenate([window.parts for window in windows])
    left = {part: rows for window in windows for part, rows in window.left.items()}
    return Window(windows[0].number, parts, left=left).only(parts[np.isin(parts, wanted)])
