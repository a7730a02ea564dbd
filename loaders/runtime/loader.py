"""Epochs, ranks, prefetch and state, once for all loaders."""

import inspect
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from loaders.batches.builder import Arrays
from loaders.batches.fields import field_names
from loaders.errors import InputError
from loaders.lookups.timeline import Timeline
from loaders.migrations.states import current_state
from loaders.mix import Mix
from loaders.plans.dealing import DEFAULT_WINDOW_MB
from loaders.plans.runs import NEVER
from loaders.plans.shares import Shares
from loaders.runtime.batching import Options
from loaders.runtime.device import Batch, checked_device, on_device
from loaders.runtime.feed import feed
from loaders.runtime.history import new_history, resumed_history
from loaders.runtime.notices import warn
from loaders.runtime.omissions import BatchNumber, Exclusion, Omissions
from loaders.runtime.options import (
    boolean,
    int_at_least,
    number_between,
    optional_boolean,
    optional_int,
)
from loaders.runtime.progress import Loop, Progress
from loaders.runtime.rank_epoch import RankEpoch
from loaders.runtime.ranks import found_ranks, stated_ranks
from loaders.runtime.run import Ranks, Run
from loaders.runtime.sampler import BatchSampler, EpochListener
from loaders.runtime.setup import Setup
from loaders.runtime.state import Position, State, past_the_end, to_dict
from loaders.split import Split

if TYPE_CHECKING:
    import pandas


class Loader:
    """An iterable of one rank's batches.

    It is no DataLoader, so that Lightning and Accelerate do not shard it a second time.
    """

    def __init__(
        self,
        split: Split | Mix,
        options: Options,
        /,
        *,
        seed: int = 0,
        shuffle: bool | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        distribute: bool | None = None,
        drop_last: bool = False,
        num_workers: int = 0,
        prefetch: int = 2,
        device: str | int | torch.device | None = None,
        with_index: bool | None = None,
        with_fields: Sequence[str] = (),
        window_mb: float = DEFAULT_WINDOW_MB,
        accumulate: int | None = None,
    ) -> None:
        self._ranks = stated_ranks(rank, world_size)
        self._distribute = optional_boolean("distribute", distribute)
        self._num_workers = int_at_least("num_workers", num_workers, 0)
        self._prefetch = int_at_least("prefetch", prefetch, 0)
        self._device = checked_device(device)
        self._with_index = optional_boolean("with_index", with_index)
        self._is_made_in_worker = get_worker_info() is not None
        self._given = replace(
            options,
            seed=int_at_least("seed", seed, 0),
            shuffle=optional_boolean("shuffle", shuffle),
            drop_last=boolean("drop_last", drop_last),
            accumulate=optional_int("accumulate", accumulate, 1),
            with_fields=field_names(with_fields),
            window_mb=number_between("window_mb", window_mb, 0.001, 2**30),
        )
        self._setup = setup = Setup(split, self._given)
        self._options = setup.options  # with their defaults filled in
        setup.check_room()
        self._run = Run(setup, new_history(setup))
        self._run.check()
        self._progress = Progress()
        self._omissions = Omissions()
        self._began = Position()  # where this loader's own ranks took over

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and name in _option_names(type(self)):
            raise InputError(
                f"Assigning to `{name}` would not change a loader's batches: its options are fixed "
                f"when it is made. Make a new {type(self).__name__} with that {name}, and call its "
                f"load_state_dict(old.state_dict(), strict=False) to go on from this one."
            )
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has this loader's position, and none of its loops."""
        progress = replace(self._progress, last_step=self._progress.position, loops=[])
        return {**vars(self), "_progress": progress}

    @property
    def epoch(self) -> int:
        """The epoch of the next batch, from 0."""
        return self._progress.position.epoch

    @property
    def batch_sampler(self) -> BatchSampler:
        """Lightning tells a loader the epoch through this. It samples nothing."""
        return BatchSampler(EpochListener(self._progress))

    def __len__(self) -> int:
        """Return the steps of the whole current epoch, the same on every rank."""
        run, start = self._run, self._clamped(Position(self.epoch))
        steps, _ = run.steps(run.ranks_from(start, self._sharing_ranks()[1]), start)
        return -(-start.batch // steps.round) * steps.accumulate + len(steps)

    def __iter__(self) -> Generator[Batch, None, None]:
        """Yield the rest of the epoch. `train` goes on from the last loop; evaluation restarts."""
        self._progress.expect_loop()
        return self._one_epoch()

    def peek(self) -> Batch:
        """Return the batch that the running loop gives next, or else a new loop. Nothing moves."""
        progress = self._progress
        position = progress.position if progress.loops else progress.start(self._setup.train)
        if not self._has_step(position):  # with drop_last, fewer ranks may leave no whole step
            position = Position(self.epoch + 1)
        if not self._has_step(position):
            raise self._no_batch("there is none to peek at")
        return self._first_batch(self._rank_epoch(position))

    def forever(self) -> Generator[Batch, None, None]:
        """Yield the batches of epoch after epoch, until a mix runs out.

        It follows set_epoch(), restart() and load_state_dict() from its next batch.
        """
        while True:
            with self._new_loop() as loop:
                while self._progress.follows(loop):
                    if self._has_run_out(loop.position.epoch):
                        return
                    with closing(self._rest_of_epoch(loop)) as batches:
                        for batch in batches:
                            yield batch
                            if not self._progress.follows(loop):
                                break

    def restart(self) -> None:
        """Go to the start of the current epoch."""
        self._go_to_start(self.epoch)

    def set_epoch(self, epoch: int) -> None:
        """Go to an epoch's start, unless the loader is in that epoch already."""
        epoch, progress = int_at_least("epoch", epoch, 0), self._progress
        has_ended = progress.last_step == Position(epoch + 1, ended=True)
        progress.skips_a_loop = progress.is_restored and has_ended
        if progress.skips_a_loop or epoch == progress.last_step.epoch:
            return
        if epoch == self.epoch:  # an open loop is in that epoch, and the last step was not
            progress.last_step = progress.position
            return
        if self._setup.train and progress.last_step.batch and epoch > self.epoch:
            self._note_skip(progress.last_step, Position(progress.last_step.epoch + 1))
        self._go_to_start(epoch)

    def skip(self, steps: int) -> None:
        """Pass over the next batches, so many on each rank, also within a loop. None is built."""
        first = end = self._clamped(self._progress.position)
        left = int_at_least("steps", steps, 0)
        while left:
            in_epoch, number = self._run.steps(self._rank_changes(end), end)
            size, accumulate = in_epoch.world_size, in_epoch.accumulate
            if in_epoch.has(number + left * size):
                _require_whole_steps(steps, (number // size + left) % accumulate, accumulate)
                end, left = Position(end.epoch, end.batch + left * size), 0
            elif self._has_run_out(end.epoch, "there is none to skip"):
                break
            else:
                left -= len(in_epoch) - number // size
                end = Position(end.epoch + 1, ended=True)
        if end != first:
            self._run.note_ranks(self._rank_changes(first))
            self._note_skip(first, end)
            self._began = end
            self._progress.skip_to(end)

    def exclude(self, index: Any, source: str | None = None) -> None:
        """Leave rows out from the next batch on, also within a loop. No other row moves.

        `index` has their numbers in the split, or in that source of a mix. They leave every source
        that has them. All ranks must make the same call at the same step.
        """
        member, positions = self._setup.rows_named(index, source)
        split, now = self._setup.splits[member], self._clamped(self._progress.position).next_batch
        exclusion = Exclusion(now, split.version, split.name, np.unique(split.stored(positions)))
        self._omissions = self._omissions.going_on_from(now).excluding(exclusion)

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the loop's last batch: small, JSON-safe, equal on ranks."""
        run, position = self._run, self._clamped(self._progress.position)
        period = run.period_up_to(self._rank_changes(position), position)
        history = replace(run.history, periods=(*run.history.periods[:-1], period))
        return to_dict(State(self._options.LOADER, position, history, self._omissions))

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Make the next loop go on from a state, at any world size and worker count.

        With `strict=False`, the options and a mix's sources may have changed. No row is repeated.
        The rows that this loader excludes stay out, beside those that the state does.
        """
        strict = boolean("strict", strict)
        saved = current_state(state, self._setup, self._given, strict)
        run = Run(self._setup, resumed_history(self._setup, saved, strict))
        position = saved.position
        if len(run.history.periods) > len(saved.history.periods):
            position = _after_change(run, position)
        elif position.next_batch != run.period.begins:
            _check_within(run, position)
        omissions = saved.omissions.going_on_from(position.next_batch)
        for exclusion in self._omissions.exclusions:
            omissions = omissions.excluding(replace(exclusion, begins=position.next_batch))
        self._run, self._began, self._omissions = run, position, omissions
        self._progress.jump(position, is_restored=True)

    def trace(self, batch: int, epoch: int | None = None) -> "pandas.DataFrame":
        """Return a line for each stored row in a batch: where it was read, and its fields.

        `batch` counts the batches of all ranks from the start of `epoch`, by default the epoch of
        the last batch taken. Nothing moves, and no batch is built.
        """
        from loaders.lookups.trace import traced

        return traced(self._timeline(), self._position_named(batch, epoch))

    def batch(self, batch: int, epoch: int | None = None) -> Batch:
        """Return any rank's batch, by the number that `trace` takes, as it came or will.

        Nothing moves.
        """
        position = self._position_named(batch, epoch)
        run, ranks = self._timeline().holding(position)
        steps, number = run.steps(ranks, position)
        rank = number % steps.world_size
        step = position._replace(batch=position.batch - rank)
        omissions = self._omissions.known_at(position.next_batch)
        return self._first_batch(RankEpoch(run, ranks, step, rank, omissions))

    def steps_of(
        self,
        index: Any,
        source: str | None = None,
        *,
        epoch: int | None = None,
        batches: range | None = None,
    ) -> "pandas.DataFrame":
        """Return a line for each time that a batch has one of these rows, or a piece of one.

        `index` has their numbers in the split, or in that source of a mix. It looks from the run's
        start to the end of the last batch's epoch, or else in that `epoch` or those `batches`.
        """
        from loaders.lookups.steps_of import steps_of

        member, positions = self._setup.rows_named(index, source)
        asked = self._position_named(0, epoch).epoch
        first: BatchNumber = (0 if epoch is None else asked, 0)
        end: BatchNumber = (asked + 1, 0)
        if batches is not None:
            if not isinstance(batches, range) or batches.step != 1 or batches.start < 0:
                raise InputError(f"batches={batches!r:.80}: give a range, such as range(100, 200).")
            first, end = (asked, batches.start), min((asked, batches.stop), (asked, NEVER))
        return steps_of(self._timeline(), member, positions, first, end)

    def account(self) -> "pandas.DataFrame":
        """Return what all ranks have had so far of each source and corpus, with its licence."""
        from loaders.lookups.account import account

        return account(self._timeline(), self._clamped(self._progress.position).next_batch)

    def _timeline(self) -> Timeline:
        return Timeline(self._run, self._rank_changes(self._began), self._omissions)

    def _position_named(self, batch: int, epoch: int | None) -> Position:
        """Return the batch that a user names. Its epoch is by default that of the last one."""
        now = self._progress.position
        if epoch is None:
            epoch = now.epoch - 1 if now.ended else now.epoch
        return Position(int_at_least("epoch", epoch, 0), int_at_least("batch", batch, 0))

    def _note_skip(self, first: Position, end: Position) -> None:
        self._omissions = self._omissions.going_on_from(first.next_batch).skipping(
            first.next_batch, end.next_batch
        )

    def _go_to_start(self, epoch: int) -> None:
        if epoch < self._run.begins.epoch:
            self._run = Run(self._setup, new_history(self._setup))
        self._began = min(self._began, Position(epoch))
        self._omissions = self._omissions.going_on_from(self._clamped(Position(epoch)).next_batch)
        self._progress.jump(Position(epoch))

    def _sharing_ranks(self) -> tuple[int, int]:
        """Return this process's rank among those that share out the rows, and their number."""
        distribute = self._distribute
        if distribute is None:
            distribute = self._setup.train or self._ranks is not None
        # Ranks are looked up late: a framework may start its processes after the loader is made.
        return (self._ranks or found_ranks()) if distribute else (0, 1)

    def _has_index_by_default(self) -> bool:
        return False

    def _clamped(self, position: Position) -> Position:
        """Return the position, or the change of options if that came later in the same epoch."""
        return position._replace(batch=max(position.batch, self._run.first_batch(position.epoch)))

    def _rank_changes(self, position: Position) -> Ranks:
        """Return the period's changes of ranks, up to this loader's own at this position."""
        began = self._clamped(min(self._began, position))
        return self._run.ranks_from(began, self._sharing_ranks()[1])

    def _rank_epoch(self, position: Position) -> RankEpoch:
        position, rank = self._clamped(position), self._sharing_ranks()[0]
        omissions = self._omissions.going_on_from(position.next_batch)
        return RankEpoch(self._run, self._rank_changes(position), position, rank, omissions)

    def _first_batch(self, rest: RankEpoch) -> Batch:
        with closing(rest.built()) as chunks:
            return next(self._batches([next(chunks)]))

    def _has_step(self, position: Position) -> bool:
        position = self._clamped(position)
        steps, number = self._run.steps(self._rank_changes(position), position)
        return steps.has(number)

    def _no_batch(self, consequence: str) -> InputError:
        data = "the mix" if self._setup.mix else repr(self._setup.data)
        return InputError(
            f"An epoch of {data} has no batch, so {consequence}. Use more rows, smaller batches "
            f"or drop_last=False."
        )

    def _has_run_out(self, epoch: int, consequence: str = "forever() would hang") -> bool:
        """Return whether a mix has nothing left for this epoch.

        Any other empty epoch is refused.
        """
        run = self._run
        if self._has_step(Position(epoch)):
            return False
        if isinstance(schedule := run.plan(epoch).schedule, Shares) and schedule.runs_out():
            return True
        if len(run.history.periods) > 1 and epoch == run.begins.epoch:
            return False  # what a change left of an epoch may be too little for a step
        raise self._no_batch(consequence)

    def _new_loop(self) -> AbstractContextManager[Loop]:
        # Only a loader that a worker makes for itself, with a rank, can differ among workers.
        if get_worker_info() is not None and not (self._is_made_in_worker and self._ranks):
            raise InputError(
                "This loader is in a DataLoader's worker. Each worker would give the same batches, "
                "and the same again in each epoch. Loop over the loader itself, and give it "
                "num_workers."
            )
        return self._progress.new_loop(self._setup.train)

    def _one_epoch(self) -> Generator[Batch, None, None]:
        progress = self._progress
        if progress.skips_a_loop:
            progress.is_restored = progress.skips_a_loop = False
            return
        with self._new_loop() as loop:
            yield from self._rest_of_epoch(loop)

    def _rest_of_epoch(self, loop: Loop) -> Generator[Batch, None, None]:
        progress, rest = self._progress, self._rank_epoch(loop.position)
        if progress.follows(loop):  # an evaluation starts again, perhaps before a loaded state
            self._began, self._omissions = min(self._began, rest.position), rest.omissions
        end = Position(rest.position.epoch + 1, ended=True)
        while True:
            was_cut_short = yield from self._until_omissions_change(loop, rest)
            if not was_cut_short or loop.position.epoch >= end.epoch:
                break
            # After exclude() or skip(), what was built ahead is stale, and the feed starts anew.
            omissions = self._omissions.going_on_from(loop.position.next_batch)
            rest = replace(rest, position=loop.position, omissions=omissions)
        progress.end_epoch(loop, max(end, loop.position))

    def _until_omissions_change(self, loop: Loop, rest: RankEpoch) -> Generator[Batch, None, bool]:
        """Yield the rest of an epoch, and return whether that was cut short."""
        progress, run, omissions = self._progress, rest.run, self._omissions
        steps, number = run.steps(rest.ranks, rest.position)
        epoch, batch, ranks = rest.position.epoch, rest.position.batch, steps.world_size
        end, is_limited = Position(epoch + 1, ended=True), run.mixing and run.mixing.max_epochs
        if not steps.has(number):
            return False
        with closing(feed(rest, self._num_workers, self._prefetch)) as chunks:
            for tensors in self._batches(chunks):
                if loop.taken == 1 and loop.lone_batches > 1 and ranks > 1:
                    _warn_of_lone_steps(loop.lone_batches)
                number, batch = number + ranks, batch + ranks
                # The epoch ends with its last batch: a framework that trusts len() stops there.
                goes_on = steps.has(number)
                progress.take_batch(loop, Position(epoch, batch) if goes_on else end)
                if is_limited and progress.follows(loop):
                    run.warn_of_drop_outs(steps, number if goes_on else None)
                yield tensors
                if self._omissions is not omissions:
                    return True
        return False

    def _batches(self, chunks: Iterable[list[Arrays]]) -> Iterator[Batch]:
        arrays = chain.from_iterable(chunks)
        with_index = self._has_index_by_default() if self._with_index is None else self._with_index
        return on_device(arrays if with_index else _unindexed(arrays), self._device)


def _warn_of_lone_steps(count: int) -> None:
    """Looks in a row cannot be told from steps, and one rank cannot know what the others did."""
    warn(
        f"next(iter(loader)) was called {count:,} times in a row, which counts as taking steps, "
        f"and this loop goes on from them. Unless all ranks did that, they are now out of step. "
        f"Use peek() to look at a batch."
    )


def _require_whole_steps(steps: int, beyond: int, accumulate: int) -> None:
    """Refuse a skip that ends so many batches into an optimizer step."""
    if beyond:
        raise InputError(
            f"skip({steps:,}) counts each rank's batches, and would end within an optimizer step "
            f"of accumulate={accumulate}, whose step_tokens would then be wrong. The next step "
            f"begins after skip({steps + accumulate - beyond:,})."
        )


def _after_change(run: Run, position: Position) -> Position:
    """Warn of what a change of options costs, and return where the loader then stands."""
    run.check()
    if run.mixing:
        run.mixing.warn_of_spent()
    if left_out := run.left_out():
        warn(
            f"{left_out:,} tokens that this epoch had still to give fit no row under the new "
            f"options, and are skipped until the next epoch."
        )
    if position.batch and not run.plan(position.epoch).at_most(1):
        return Position(position.epoch + 1, ended=True)
    return position


def _check_within(run: Run, position: Position) -> None:
    """Refuse a position that the ranks which saved it cannot have reached."""
    if position.next_batch < run.period.begins:
        raise past_the_end(position.batch)
    steps, number = run.steps(run.period.ranks, position)
    if number and not steps.has(number):
        raise past_the_end(position.batch)


def _option_names(kind: type) -> frozenset[str]:
    """Return the options of one of our own classes.

    A user's subclass may keep attributes of any name.
    """
    if not kind.__module__.startswith("loaders."):
        return frozenset()
    bases = [base for base in kind.__mro__ if issubclass(base, Loader)]
    arguments = [a for base in bases for a in inspect.signature(base).parameters.values()]
    return frozenset(
        a.name for a in arguments if a.kind in (a.POSITIONAL_OR_KEYWORD, a.KEYWORD_ONLY)
    )


def _unindexed(batches: Iterable[Arrays]) -> Iterator[Arrays]:
    for batch in batches:
        del batch["index"]
        batch.pop("source_index", None)
        yield batch
