"""Where a source starts in a period, given where the periods before left it.

A cursor counts units of one pass under its own period's options. To go on from it, that pass is
laid out again, and its current window gives up what it has left. Later windows stay as they are.
If the pass was itself inherited, the same is first done for the period before.
"""

from dataclasses import replace
from itertools import zip_longest

import numpy as np

from loaders.format.columns import Array
from loaders.migrations.old_epochs import migrated_stop
from loaders.plans.dealing import largest_window
from loaders.plans.keys import Keys
from loaders.plans.source import Dealer, PassStart, Source, StoppedPass
from loaders.plans.windows import Window
from loaders.runtime.batching import Batching, Options, Role
from loaders.runtime.notices import quietly
from loaders.runtime.setup import Supply
from loaders.runtime.state import Cursor, History
from loaders.split import Split


class SplitHistory:
    """What the periods of a run have taken of one of its splits."""

    def __init__(self, history: History, number: int, split: Split, kind: type[Options]) -> None:
        self._history, self._number, self._split, self._kind = history, number, split, kind
        self._batchings: dict[int, Batching] = {}
        self._stops: dict[tuple[int, int | None], StoppedPass] = {}

    def last_cursors(self, period: int, group: int | None) -> tuple[int, list[Cursor]]:
        """Return the last period before this one that had these rows, and its cursors on them."""
        for earlier in reversed(range(period)):
            cursors = [
                cursor
                for cursor in self._history.periods[earlier].end.cursors
                if cursor.split == self._number and (group is None or cursor.group in (None, group))
            ]
            if cursors:
                return earlier, cursors
        return 0, []

    def source(self, period: int, group: int | None, dealer: Dealer, options: Options) -> Source:
        """Return the source of the split, or of one group of it, at the start of a period."""
        earlier, cursors = self.last_cursors(period, group)
        if not cursors:
            return Source.at_epoch(dealer, 0)
        # Groups that become one source are each in an epoch of their own. The loader's stands in.
        joins_groups = group is None and cursors[0].group is not None
        epoch = self._history.periods[period].begins[0] if joins_groups else cursors[0].epoch
        if not any(map(_has_begun, cursors)):
            return Source.at_epoch(dealer, epoch)
        # Of groups that are joined, one that has not begun its pass owes it, unless it is ahead.
        owing = [x for x in cursors if _has_begun(x) or (joins_groups and x.epoch <= epoch)]

        stops = [self._stop(earlier, cursor) for cursor in owing]
        then, now = self._history.periods[earlier], self._history.periods[period]
        later = stops[0].start.later if (then.options, then.mix) == (now.options, now.mix) else None
        window_mb = then.options["window_mb"]
        has_shrunk = options.window_mb < window_mb or dealer.window_bytes < owing[0].window_bytes
        slot_order = options.slot_order(dealer.layout)
        keeps_slots = owing[0].group == group and stops[0].slot_order == slot_order
        if keeps_slots and has_shrunk:
            keeps_slots = all(_fits(window, dealer) for window in stops[0].pass_.windows)
        if keeps_slots and (start := _in_the_same_slots(stops[0], dealer)):
            return Source(dealer, replace(start, later=later))
        windows = _listed_anew(stops, dealer, epoch, may_be_too_large=has_shrunk or joins_groups)
        return Source(dealer, PassStart(Keys(dealer.seed, epoch), windows, later=later))

    def _stop(self, period: int, cursor: Cursor) -> StoppedPass:
        if (period, cursor.group) not in self._stops:
            with quietly():
                self._stops[period, cursor.group] = self._laid_out_again(period, cursor)
        return self._stops[period, cursor.group]

    def _laid_out_again(self, number: int, cursor: Cursor) -> StoppedPass:
        """Return the pass that a cursor is in, under the options of the period with this number."""
        seed = self._history.splits[self._number].seed
        if cursor.migrated:
            return migrated_stop(cursor.migrated, self._split, self._kind, seed)
        period = self._history.periods[number]
        options = self._kind(**period.options)
        role = Role(period.train, period.by_row, bool(period.mix) or cursor.group is not None)
        if number not in self._batchings:
            self._batchings[number] = options.batching(self._split, role)
        supply = Supply(0, self._split, cursor.group, cursor.window_bytes)
        dealer = supply.dealer(self._batchings[number], role, seed, self._split.rows)
        if cursor.is_inherited:
            source = self.source(number, cursor.group, dealer, options)
        else:
            source = Source.at_epoch(dealer, cursor.epoch)
        pass_ = source.first if cursor.epoch == source.epoch else source.later
        start, order = source.start_of(cursor.epoch), options.slot_order(dealer.layout)
        return StoppedPass(pass_, start, cursor.units, cursor.skip, order)


def _has_begun(cursor: Cursor) -> bool:
    """Return whether anything may have been taken of the cursor's pass."""
    return bool(cursor.units or cursor.skip or cursor.is_inherited or cursor.migrated)


def _in_the_same_slots(stop: StoppedPass, dealer: Dealer) -> PassStart | None:
    """Return how to go on where the new layout has the same rows in each slot, if that can be."""
    is_migrated = stop.start.layout is not None  # such a pass keeps its old layout to its end
    has_same_units = is_migrated or stop.pass_.layout.cut_options == dealer.layout.cut_options
    if has_same_units and not stop.skip:
        return replace(stop.start, windows=stop.pass_.windows, taken=stop.unit)
    if is_migrated:
        return None
    return PassStart(stop.start.keys, stop.windows_left(keeps_slots=True))


def _listed_anew(
    stops: list[StoppedPass], dealer: Dealer, epoch: int, may_be_too_large: bool
) -> list[Window]:
    """Return the windows of all that these passes had left, for a layout with other slots.

    There are several passes where groups become one source. Their windows are joined in order.
    """
    windows = []
    for together in zip_longest(*(stop.windows_left(keeps_slots=False) for stop in stops)):
        present = [window for window in together if window is not None]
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
