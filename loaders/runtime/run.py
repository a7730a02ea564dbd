"""A run in its last period: its sources, and the plan of each of its epochs."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.plans.epoch import EpochPlan
from loaders.plans.sampling import apportioned
from loaders.plans.schedule import OnePass, Quotas, Schedule
from loaders.plans.shares import Shares
from loaders.plans.source import Source
from loaders.plans.steps import Steps
from loaders.runtime.history import earlier_setup
from loaders.runtime.mixing import Mixing
from loaders.runtime.resuming import SplitHistory
from loaders.runtime.setup import Setup
from loaders.runtime.state import Cursor, History, Period, PeriodEnd, Position, RankChange

Ranks = tuple[RankChange, ...]


class Run:
    """A setup with its history. `sources` says where each starts, and `plan` what an epoch has."""

    def __init__(self, setup: Setup, history: History) -> None:
        self.setup, self.history, self.period = setup, history, history.periods[-1]
        self.begins = Position(*self.period.begins)
        self._before = history.periods[-2] if len(history.periods) > 1 else None
        self._plans: dict[int, EpochPlan] = {}
        self._sampled_starts: dict[int, Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Run, (self.setup, self.history)

    def earlier(self, period: int) -> "Run":
        """Return the run as it was in an earlier period."""
        history = replace(self.history, periods=self.history.periods[: period + 1])
        return Run(earlier_setup(self.setup, self.history, period), history)

    def first_batch(self, epoch: int) -> int:
        """Return the number of an epoch's first batch in this period."""
        return self.begins.batch if epoch == self.begins.epoch else 0

    # Sources, and the schedule of each epoch.

    @cached_property
    def sources(self) -> list[Source]:
        """Each source as the period finds it."""
        setup, sources = self.setup, []
        histories, period = self._split_histories(), len(self.history.periods) - 1
        for spec, reader in zip(setup.specs, setup.readers, strict=True):
            seed = self.history.splits[self.period.members[spec.member]].seed
            batching = setup.batchings[spec.member]
            dealer = spec.dealer(setup.options, batching, setup.role, seed, reader.columns)
            history = histories[spec.member]
            sources.append(history.source(period, spec.group, dealer, setup.options))
        return sources

    @cached_property
    def mixing(self) -> Mixing | None:
        """The shares of a mix. An evaluation of each row once has none."""
        if (mix := self.setup.mix) is None:
            return None
        settings = mix.settings()
        if self.setup.train or settings["tokens"] or settings["max_epochs"]:
            return Mixing(self.setup, self.sources, self.begins.epoch, self._before)
        if given := [name for name in ("weights", "temperature", "schedule") if settings[name]]:
            raise InputError(
                f"No source of this mix is `train`, and {given[0]} would score some rows several "
                f"times and others never. Leave it out to score each row once, or give `tokens` to "
                f"score a sample of that size."
            )
        return None

    def check(self) -> None:
        """Refuse a source that has a share, and nothing to give."""
        setup = self.setup
        if self.mixing or setup.quotas is None:
            return
        for spec, source, quota in zip(setup.specs, self.sources, setup.quotas, strict=True):
            if quota and setup.options.drop_last and not source.later.count_up_to(1):
                assert spec.group is not None
                group = spec.split.groups[spec.group]
                raise InputError(
                    f"Corpus {group.corpus!r} has too few rows of {'-'.join(group.langs)} for a "
                    f"batch, so drop_last would drop them all. Leave it out, or give them a "
                    f"weight of 0."
                )

    def plan(self, epoch: int) -> EpochPlan:
        if (plan := self._plans.get(epoch)) is None:
            options = self.setup.options
            batch_size = options.batch_size if self.setup.role.by_row else None
            drop_last = options.drop_last and self.setup.role.by_row
            plan = EpochPlan(self._schedule(epoch), batch_size, drop_last)
            self._plans = dict([*self._plans.items(), (epoch, plan)][-2:])
        return plan

    def _schedule(self, epoch: int) -> Schedule:
        setup, is_first = self.setup, epoch == self.begins.epoch
        if setup.quotas is not None:
            return Quotas(self.sources, *map(self._start_of_sampled, (epoch, epoch + 1)))
        if setup.mix is None:
            (source,) = self.sources
            if epoch > source.epoch:
                source = Source.at_epoch(source.dealer, epoch)
            return OnePass(source, is_over=epoch < source.epoch)
        if self.mixing and (is_first or setup.train):
            return self.mixing.schedule(epoch)
        # In evaluation, every epoch but that of a change is a new run's first.
        sources = self.sources if is_first else [Source.at_epoch(x.dealer, 0) for x in self.sources]
        if self.mixing:
            return Mixing(setup, sources, 0, None).schedule(0)
        # It is one pass of each source. One that a change found finished owes nothing.
        owed = self._quotas_left() if is_first else [None] * len(sources)
        ends = [
            [0 if rows == 0 else source.left(), 0]
            for source, rows in zip(sources, owed, strict=True)
        ]
        return Quotas(sources, np.zeros((len(sources), 2), np.int64), np.array(ends))

    def _start_of_sampled(self, epoch: int) -> Array:
        """Return [sources, 2]: each group's first unit of an epoch, and its rows from before."""
        if (starts := self._sampled_starts.get(epoch)) is None:
            rows = self._rows_before(epoch).tolist()
            starts = np.array(list(map(Source.locate_row, self.sources, rows)))
            if self.setup.options.drop_last and self.setup.options.batch_size:  # cut no batch short
                starts[:, 0] += starts[:, 1] > 0
                starts[:, 1] = 0
            self._sampled_starts = {epoch: starts}  # one epoch's end is the next one's start
        return starts

    def _rows_before(self, epoch: int) -> Array:
        """Return the rows that each sampled group gives in this period before an epoch."""
        assert self.setup.quotas is not None
        if (later := epoch - self.begins.epoch - 1) < 0:
            return np.zeros_like(self.setup.quotas)
        return np.asarray(self._first_quotas + later * self.setup.quotas)

    @cached_property
    def _first_quotas(self) -> Array:
        """What is left of the epoch of a change is shared out by the new options."""
        quotas, options, before = self.setup.quotas, self.setup.options, self._before
        assert quotas is not None
        if before is None or not self.begins.batch:
            return quotas
        owed = zip(self.sources, self._quotas_left(), strict=True)
        left = np.array([source.rows_left if rows is None else rows for source, rows in owed])
        is_same = type(options)(**before.options).sampling == options.sampling
        if is_same and not left[quotas == 0].any():
            return left
        return apportioned(int(left.sum()), quotas)

    def _quotas_left(self) -> list[int | None]:
        """Return the rows that each source still owed its epoch at the change, if that is fixed."""
        cursors = self._before.end.cursors if self._before else ()
        owed = {(cursor.split, cursor.group): cursor.quota_left for cursor in cursors}
        return [owed.get((self.period.members[x.member], x.group)) for x in self.setup.specs]

    def _split_histories(self) -> list[SplitHistory]:
        kind = type(self.setup.options)
        members = zip(self.period.members, self.setup.splits, strict=True)
        return [SplitHistory(self.history, number, split, kind) for number, split in members]

    def left_out(self) -> int:
        """Return the tokens that the change found left of its epoch, and that now fit no row."""
        return sum(x.first.left_out() for x in self.sources if x.start.has_other_order)

    def warn_of_drop_outs(self, steps: Steps, number: int | None) -> None:
        """Warn of the sources that have dropped out by this batch, or else by its epoch's end."""
        plan = steps.plan
        if self.mixing and isinstance(plan.schedule, Shares):
            taken = (len(plan), 0) if number is None else steps.taken_before(number)
            self.mixing.warn_of_drop_outs(plan.schedule, plan.entry_of(*taken))

    # Ranks.

    def steps(self, ranks: Ranks, position: Position) -> tuple[Steps, int]:
        """Return the steps that a position is among, and its number in them."""
        change = [x for x in ranks if x.begins <= position.next_batch][-1]
        if change.epoch < position.epoch:
            change = RankChange(position.epoch, 0, change.world_size)
        options, plan = self.setup.options, self.plan(position.epoch)
        accumulate, drop_last = options.accumulate or 1, options.drop_last
        steps = Steps(plan, change.world_size, accumulate, drop_last, change.first, change.skip)
        return steps, position.batch - change.batch

    def ranks_from(self, position: Position, world_size: int) -> Ranks:
        """Return the period's changes of ranks, if `world_size` ranks go on from this position."""
        ranks = tuple(x for x in self.period.ranks if x.begins < position.next_batch)
        ranks = ranks or (RankChange(*self.period.begins, world_size),)
        if ranks[-1].world_size == world_size:
            began = ranks[-1].batch if ranks[-1].epoch == position.epoch else 0
            if not (position.batch - began) % world_size:
                return ranks
        steps, number = self.steps(ranks, position)
        return *ranks, RankChange(*position.next_batch, world_size, *steps.taken_before(number))

    def note_ranks(self, ranks: Ranks) -> None:
        """Keep these changes of ranks as a loaded state's are kept, whatever ranks go on."""
        self.period = replace(self.period, ranks=ranks)
        self.history = replace(self.history, periods=(*self.history.periods[:-1], self.period))

    def period_up_to(self, ranks: Ranks, position: Position) -> Period:
        """Return the period as a state has it that is saved at this position."""
        ranks = ranks[:1] + tuple(x for x in ranks[1:] if x.begins < position.next_batch)
        steps, number = self.steps(ranks, position)
        end = self._period_end(position.epoch, *steps.taken_before(number))
        return replace(self.period, ranks=ranks, end=end)

    def _period_end(self, epoch: int, batch: int, skip: int) -> PeriodEnd:
        """Return where the sources stand after `batch` batches of a plan and `skip` more rows."""
        plan, cursors = self.plan(epoch), []
        units, skips = plan.next_units(batch, skip)
        ends = None if self.setup.quotas is None else self._rows_before(epoch + 1).tolist()
        for number, spec in enumerate(self.setup.specs):
            source = plan.schedule.sources[number]
            unit, rows = int(units[number]), int(skips[number])
            in_pass = source.epoch, source.start.taken
            if unit or rows:  # a source that has not moved need not be laid out
                in_pass = source.locate(unit)
            quota_left = None
            if ends is not None:
                quota_left = max(ends[number] - source.rows_before(unit) - rows, 0)
            elif isinstance(plan.schedule, Quotas) and plan.schedule.is_done(number, unit):
                quota_left = 0
            is_inherited = source.start_of(in_pass[0]).windows is not None
            split, window = self.period.members[spec.member], spec.window_bytes
            cursors.append(
                Cursor(split, spec.group, window, *in_pass, rows, is_inherited, quota_left)
            )
        if isinstance(plan.schedule, Shares):
            return PeriodEnd(tuple(cursors), *plan.schedule.clock(plan.entry_of(batch, skip)))
        return PeriodEnd(tuple(cursors))
