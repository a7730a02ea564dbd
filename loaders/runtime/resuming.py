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
from loaders.plans.source import Dealer, Source, Start, Stop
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
        self._stops: dict[tuple[int, int | None], Stop] = {}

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
        begun = [x for x in cursors if x.units or x.skip or x.is_inherited or x.migrated]
        if not begun:
            return Source.at_epoch(dealer, epoch)
        if joins_groups:  # one that has not begun its pass owes all of it, unless it is ahead
            begun = [x for x in cursors if x in begun or x.epoch <= epoch]

        stops = [self._stop(earlier, cursor) for cursor in begun]
        then, now = self._history.periods[earlier], self._history.periods[period]
        later = stops[0].start.later if (then.options, then.mix) == (now.options, now.mix) else None
        window_mb = then.options["window_mb"]
        has_shrunk = options.window_mb < window_mb or dealer.window_bytes < begun[0].window_bytes
        is_alike = begun[0].group == group and stops[0].order == options.slot_order(dealer.layout)
        if is_alike and has_shrunk:
            is_alike = all(_fits(window, dealer) for window in stops[0].pass_.windows)
        if is_alike and (start := _in_the_same_slots(stops[0], dealer)):
            return Source(dealer, replace(start, later=later))

        rests = [stop.rest(keeps_slots=False) for stop in stops]
        windows = []
        for together in zip_longest(*rests):
            window = _joined([window for window in together if window], dealer.parts)
            is_too_large = (has_shrunk or joins_groups) and not _fits(window, dealer)
            if is_too_large or any(window and window.is_scattered for window in together):
                windows += dealer.windows(window, epoch)
            elif len(window.parts):
                windows.append(window)
        return Source(dealer, Start(Keys(dealer.seed, epoch), windows, later=later))

    def _stop(self, period: int, cursor: Cursor) -> Stop:
        if (period, cursor.group) not in self._stops:
            with quietly():
                self._stops[period, cursor.group] = self._laid_out_again(period, cursor)
        return self._stops[period, cursor.group]

    def _laid_out_again(self, number: int, cursor: Cursor) -> Stop:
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
        return Stop(pass_, start, cursor.units, cursor.skip, order)


def _in_the_same_slots(stop: Stop, dealer: Dealer) -> Start | None:
    """Return how to go on where the new layout has the same rows in each slot, if that can be."""
    layout = stop.start.layout
    if not stop.skip and (layout or stop.pass_.layout.budget == dealer.layout.budget):
        return replace(stop.start, windows=stop.pass_.windows, taken=stop.unit)
    if layout is None:
        return Start(stop.start.keys, stop.rest(keeps_slots=True))
    return None


def _fits(window: Window, dealer: Dealer) -> bool:
    sizes = dealer.rows.split.parts.sizes
    most = largest_window(sizes[dealer.parts], dealer.window_bytes)
    return int(sizes[window.parts].sum()) <= most


def _joined(windows: list[Window], wanted: Array) -> Window:
    """Return one window of all the wanted parts that these have."""
    parts = np.concatenate([window.parts for window in windows])
    left = {part: rows for window in windows for part, rows in window.left.items()}
    return Window(windows[0].number, parts, left=left).only(parts[np.isin(parts, wanted)])
