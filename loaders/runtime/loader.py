"""Epochs, ranks, prefetch and state, once for all loaders."""

import inspect
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import torch
from torch.utils.data import get_worker_info

from loaders.batches.builder import Arrays
from loaders.errors import InputError
from loaders.migrations.states import current_state
from loaders.plans.steps import RankSteps
from loaders.plans.windows import DEFAULT_WINDOW_MB
from loaders.runtime.batcher import Batcher
from loaders.runtime.course import SplitCourse, Stop, check_within
from loaders.runtime.device import Batch, checked_device, on_device
from loaders.runtime.feed import RankEpoch, feed
from loaders.runtime.mix_course import MixCourse
from loaders.runtime.notices import warn
from loaders.runtime.options import (
    boolean,
    found_ranks,
    int_at_least,
    optional_boolean,
    stated_ranks,
)
from loaders.runtime.progress import Loop, Progress
from loaders.runtime.sampler import BatchSampler, EpochListener
from loaders.runtime.state import OpenRound, Position, read_position, write_state
from loaders.split import Split

if TYPE_CHECKING:
    import pandas

Course = SplitCourse | MixCourse

_CHUNK_BYTES = 3 << 20  # built at once: enough to hide the cost of a NumPy call
_OBJECT_BYTES = 2000  # a batch's Python objects
_RANKS_IN_A_CHUNK = 16  # whose rows cost about as much to count as one rank's do to build


class Loader(Batcher):
    """An iterable of one rank's batches.

    It is no DataLoader, so that Lightning and Accelerate do not shard it a second time.
    """

    _course: Course

    def __init__(
        self,
        split: Split,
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
        super().__init__(split, seed, shuffle, drop_last, accumulate, with_fields, window_mb)
        self._ranks = stated_ranks(rank, world_size)
        self._distribute = optional_boolean("distribute", distribute)
        self._num_workers = int_at_least("num_workers", num_workers, 0)
        self._prefetch = int_at_least("prefetch", prefetch, 0)
        self._device = checked_device(device)
        self._with_index = optional_boolean("with_index", with_index)
        self._is_made_in_worker = get_worker_info() is not None
        self._progress = Progress()
        self._loaded = Position()  # of the last state
        self._length: tuple[object, int] = None, 0

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _option_names(type(self)) and not hasattr(self, name):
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
        """The steps of the whole current epoch, the same on every rank."""
        asked = self.epoch, self._sharing_ranks()
        if self._length[0] != asked:
            share = self._rank_epoch(Position(self.epoch)).share
            before = -(-self._course.first(self.epoch) // share.round) * share.accumulate
            self._length = asked, before + len(share)
        return self._length[1]

    def __iter__(self) -> Generator[Batch, None, None]:
        """The rest of the epoch. On `train` it goes on from the last loop; evaluation restarts."""
        self._progress.expect_loop()
        return self._one_epoch()

    def peek(self) -> Batch:
        """The batch that the running loop gives next, or else a new loop. Nothing moves."""
        progress = self._progress
        position = progress.position if progress.loops else progress.start(self._train)
        rest = self._rank_epoch(position)
        if not rest.share.has(1):  # with drop_last, a state of fewer ranks may leave no whole step
            rest = self._rank_epoch(Position(self.epoch + 1))
        if not rest.share.has(1):
            raise self._no_batch("there is none to peek at")
        chunks = feed(replace(rest, steps=1), num_workers=0, prefetch=0)
        return next(self._batches([next(chunks)]))

    def forever(self) -> Generator[Batch, None, None]:
        """Epoch after epoch, until a mix runs out.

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
        else:
            self._go_to_start(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the loop's last batch: small, JSON-safe, equal on ranks."""
        position = _clamped(self._progress.position, self._course)
        return write_state(self._identity() | deepcopy(self._course.saved(position)), position)

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Make the next loop go on from a state, at any world size and worker count.

        With `strict=False`, the options and a mix's sources may have changed. No row is repeated.
        """
        position = read_position(state)
        strict, identity = boolean("strict", strict), self._identity()
        changeable = () if strict else self._arguments.keys()
        current = current_state(state, identity, changeable, not self._would_alter_plan)
        course, is_changed = self._course.resumed(current, identity, strict)
        if is_changed:
            is_same_epoch = course.begins.epoch == position.epoch
            position = course.begins._replace(ended=position.ended or not is_same_epoch)
            taken = position.batch - course.first(position.epoch)
            if (
                position.batch
                and course.planned(position.epoch)[0].bounds.at_most(taken + 1) <= taken
            ):
                position = Position(position.epoch + 1, ended=True)
            if course.skipped:
                warn(
                    f"{course.skipped:,} tokens that this epoch had still to give fit no row "
                    f"under the new options, and are skipped until the next epoch."
                )
        elif (taken := position.batch - course.first(position.epoch)) or position.skip:
            # Only within an optimizer step is a state after the last batch still in its epoch.
            more = position.round is None and not position.skip
            stop = Stop(position.epoch, position.batch, position.skip)
            check_within(course.planned(position.epoch)[0], taken + more, stop)
        self._course, self._loaded, self._length = course, position, (None, 0)
        self._progress.jump(position, is_restored=True)

    def trace(self, batch: int, epoch: int | None = None) -> "pandas.DataFrame":
        """A line for each stored row in a batch: where it was read, and its fields.

        `batch` counts the batches of all ranks from the start of `epoch`, by default the epoch of
        the last batch taken. Nothing moves, and no batch is built.
        """
        from loaders.runtime.trace import origins

        now = self._progress.position
        epoch = now.epoch - now.ended if epoch is None else int_at_least("epoch", epoch, 0)
        batch, course = int_at_least("batch", batch, 0), self._course
        stops = [(change["epoch"], change["batch"]) for change in course.changes]
        start = self._loaded
        if later := [number for number, stop in enumerate(stops) if stop > (epoch, batch)]:
            course, start = course.before(later[0]), Position(epoch)
        # A loop's rounds count from where it began, and that decides which batches it splits.
        if start.epoch != epoch or batch < (start.round or start).batch:
            start = Position(epoch)
        rest = self._rank_epoch(start, course)
        if (chunk := rest.share.batch(batch - course.first(epoch))) is None:
            raise InputError(
                f"Epoch {epoch} has no batch {batch:,}. Batches count from 0 in each epoch, over "
                f"all ranks: step s of rank r is batch s * world_size + r."
            )
        plan, builder = rest.parts
        (contents,) = [
            course.contents(builder, rows)
            for _, rows in plan.in_stretches(chunk.starts, chunk.sizes)
        ]
        return origins(contents)

    def _identity(self) -> dict[str, Any]:
        return {"loader": self._kind().__name__, "options": self._course.options}

    def _go_to_start(self, epoch: int) -> None:
        if epoch < self._course.begins.epoch:
            self._course, self._length = self._course.fresh(), (None, 0)
        self._loaded = Position()
        self._progress.jump(Position(epoch))

    def _sharing_ranks(self) -> tuple[int, int]:
        """This process's rank among those that share out the rows, and their number."""
        distribute = self._distribute
        if distribute is None:
            distribute = self._train or self._ranks is not None
        # Ranks are looked up late: a framework may start its processes after the loader is made.
        return (self._ranks or found_ranks()) if distribute else (0, 1)

    def _has_index_by_default(self) -> bool:
        return False

    def _rank_epoch(self, position: Position, course: Course | None = None) -> RankEpoch:
        ranks, course = self._sharing_ranks(), course or self._course
        position, first = _clamped(position, course), course.first(position.epoch)
        start = position.batch - first, position.skip, 0
        if (own := position.round) and own.world_size == ranks[1]:
            start = own.batch - first, own.skip, own.done
        accumulate = course.options.get("accumulate")
        with_step_tokens = bool(accumulate) and self._counts_labels
        steps = _CHUNK_BYTES // (self._batch_bytes + _OBJECT_BYTES)
        steps //= -(-ranks[1] // _RANKS_IN_A_CHUNK) if with_step_tokens else 1
        return RankEpoch(
            partial(course.planned, position.epoch),
            start,
            ranks,
            course.options["drop_last"],
            accumulate or 1,
            spares_count=self._train and not accumulate,
            with_step_tokens=with_step_tokens,
            steps=max(1, steps),
        )

    def _no_batch(self, consequence: str) -> InputError:
        return InputError(
            f"An epoch of {self._course.name} has no batch, so {consequence}. Use more rows, "
            f"smaller batches or drop_last=False."
        )

    def _has_run_out(self, epoch: int) -> bool:
        """Whether a mix has nothing left for this epoch. Any other empty epoch is refused."""
        if self._rank_epoch(Position(epoch)).share.has(1):
            return False
        if self._course.has_ended(epoch):
            return True
        if self._course.changes and epoch == self._course.begins.epoch:
            return False  # what a change left of an epoch may be too little for a step
        raise self._no_batch("forever() would hang")

    def _new_loop(self) -> AbstractContextManager[Loop]:
        # Only a loader that a worker makes for itself, with a rank, can differ among workers.
        if get_worker_info() is not None and not (self._is_made_in_worker and self._ranks):
            raise InputError(
                "This loader is in a DataLoader's worker. Each worker would give the same batches, "
                "and the same again in each epoch. Loop over the loader itself, and give it "
                "num_workers."
            )
        return self._progress.new_loop(self._train)

    def _one_epoch(self) -> Generator[Batch, None, None]:
        progress = self._progress
        if progress.skips_a_loop:
            progress.is_restored = progress.skips_a_loop = False
            return
        with self._new_loop() as loop:
            yield from self._rest_of_epoch(loop)

    def _rest_of_epoch(self, loop: Loop) -> Generator[Batch, None, None]:
        progress, course, epoch = self._progress, self._course, loop.position.epoch
        rest, first = self._rank_epoch(loop.position), course.first(epoch)
        has, end = rest.share.has, Position(epoch + 1, ended=True)
        if has(1):
            with closing(feed(rest, self._num_workers, self._prefetch)) as chunks:
                for step, tensors in enumerate(self._batches(chunks), 1):
                    if loop.taken == 1 and loop.lone_batches > 1 and rest.ranks[1] > 1:
                        _warn_of_lone_steps(loop.lone_batches)
                    # The epoch ends with its last batch: a framework that trusts len() stops there.
                    position = _after(rest.share, step, epoch, first) if has(step + 1) else end
                    progress.take_batch(loop, position)
                    if progress.follows(loop):
                        course.passed(position)
                    yield tensors
        progress.end_epoch(loop, end)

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


def _clamped(position: Position, course: Course) -> Position:
    """An epoch in which the options changed starts again from that change."""
    first = course.first(position.epoch)
    return position if position.batch >= first else position._replace(batch=first)


def _after(share: RankSteps, steps: int, epoch: int, first: int) -> Position:
    """`first` is the number of the plan's first batch."""
    start, skip, done = share.round_after(steps)
    if not done:
        return Position(epoch, first + start)
    batch, rows = share.taken_after(steps)
    within = OpenRound(first + start, skip, done, share.world_size)
    return Position(epoch, first + batch, False, rows, within)


@cache
def _option_names(kind: type) -> frozenset[str]:
    """The options of one of our own classes. A user's subclass may keep attributes of any name."""
    if not kind.__module__.startswith("loaders."):
        return frozenset()
    bases = [base for base in kind.__mro__ if issubclass(base, Loader)]
    arguments = [a for base in bases for a in inspect.signature(base).parameters.values()]
    return frozenset(a.name for a in arguments if a.kind != a.VAR_KEYWORD)


def _unindexed(batches: Iterable[Arrays]) -> Iterator[Arrays]:
    for batch in batches:
        del batch["index"]
        batch.pop("source_index", None)
        yield batch
