"""A run of format 1 or 2 as the first period of its history, and the sources that go on from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

from loaders.errors import InputError
from loaders.migrations.old_epochs import FittedInPieces, OldCursor, old_cursor
from loaders.plans.passes import Pass
from loaders.plans.source import Dealer, PassStart, Source
from loaders.plans.stopped_pass import StoppedPass
from loaders.runtime.resuming import SplitHistory, stopped_pass
from loaders.runtime.state import Cursor, Json, Period
from loaders.split import Split


@dataclass(frozen=True, kw_only=True)
class OldPeriod(Period):
    """It has ended. Its cursors only name their splits, and `records` says where those stand."""

    CAN_BE_LOOKED_UP = False

    records: list[Json]  # for each cursor, as `old_epochs` reads it

    def can_go_on_as(self, other: Period) -> bool:
        return False

    def data(self, splits: Sequence[Split]) -> NoReturn:
        raise InputError(
            "That batch is from before the run was resumed by this release. To trace it, load "
            "that run's state in the release that saved it."
        )


@stopped_pass.register
def _old_stopped_pass(period: OldPeriod, cursor: Cursor, history: SplitHistory) -> StoppedPass:
    record = period.records[period.end.cursors.index(cursor)]
    old = old_cursor(record, history.split, history.kind, history.seed)
    is_same_mix = period.mix is not None and Period.can_go_on_as(period, history.periods[1])
    return _OldStoppedPass(
        old.pass_, old.keys, old.unit, old.skip, old.slot_order, old, is_same_mix
    )


def period_of(**fields: Any) -> Period:
    """Return a period of a state of today, which may be of a run that an older release began."""
    return OldPeriod(**fields) if "records" in fields else Period(**fields)


@dataclass(frozen=True, eq=False)
class _OldStoppedPass(StoppedPass):
    old: OldCursor
    is_same_mix: bool  # the run is a mix, and goes on with no change

    def in_the_same_slots(self, dealer: Dealer) -> Source | None:
        if isinstance(self.pass_.layout, FittedInPieces):
            return _SourceInOldPass(dealer, self.old)
        if self.is_same_mix and not self.skip:
            return _SourceOfOldMix(dealer, self.old)
        # Rows that were drawn singly lay in slots that no layout of today has.
        return None if self.old.is_drawn_singly else super().in_the_same_slots(dealer)


class _SourceInOldPass(Source):
    """Its first pass keeps its old layout, and all rows that this had."""

    def __init__(self, dealer: Dealer, old: OldCursor) -> None:
        super().__init__(dealer, PassStart(old.keys, old.pass_.windows, old.unit))
        self._old = old

    @cached_property
    def first(self) -> Pass:
        old = self._old.pass_
        return Pass(replace(self.dealer.rows, usable=old.source.usable), old.layout, old.windows)


class _SourceOfOldMix(_SourceInOldPass):
    """An epoch of a mix may have many passes of a source, and end within one.

    So until its options change, the mix takes the units that it would have taken: all passes keep
    their old order, and each turn gives one unit.
    """

    @cached_property
    def later(self) -> Pass:
        return Pass(self.dealer.rows, self._old.pass_.layout, self._old.whole_windows)

    def start_of(self, epoch: int) -> PassStart:
        if epoch == self.epoch:
            return self.start
        return PassStart(replace(self._old.keys, epoch=epoch), self._old.whole_windows)

    def has_equal_units(self, counts_rows: bool) -> bool:
        return True
