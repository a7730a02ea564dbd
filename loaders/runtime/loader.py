"""Epochs, ranks, prefetch and state, once for all loaders."""

import inspect
import sys
import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import TYPE_CHECKING, Any, cast

import torch

from loaders.batches.builder import Arrays
from loaders.errors import InputError
from loaders.plans.steps import RankSteps
from loaders.plans.windows import DEFAULT_WINDOW_MB
from loaders.runtime.batcher import Batcher
from loaders.runtime.course import SplitCourse, Stop, check_within
from loaders.runtime.device import Batch, checked_device, on_device
from loaders.runtime.feed import RankEpoch, feed
from loaders.runtime.mix_course import MixCourse
from loaders.runtime.notices import warn
from loaders.runtime.options import boolean, found_ranks, int_at_least, stated_ranks
from loaders.runtime.progress import Loop, Progress, is_resumed_by_for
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
        drop_last: bool = False,
        num_workers: int = 0,
        prefetch: int = 2,
        device: str | int | torch.device | None = None,
        with_index: bool = False,
        with_fields: Sequence[str] = (),
        window_mb: float = DEFAULT_WINDOW_MB,
        accumulate: int | None = None,
    ) -> None:
        super().__init__(split, seed, shuffle, drop_last, accumulate, with_fields, window_mb)
        self._ranks = stated_ranks(rank, world_size)
        self._num_workers = int_at_least("num_workers", num_workers, 0)
        self._prefetch = int_at_least("prefetch", prefetch, 0)
        self._device = checked_device(device)
        self._with_index = boolean("with_index", with_index)
        self._progress = Progress()
        self._loaded = Position()  # of the last state
        self._restored = False  # the next loop goes on from there, and does not restart
        self._rest_is_empty = False  # and it asked for the epoch that the restored state ended
        self._moves = 0  # by the caller; a loop from before a move no longer counts
        self._length: tuple[object, int] = None, 0

    def __setattr__(self, name: str, value: Any) -> None:
        if (
            name in _option_names(type(self))
            and sys._getframe(1).f_locals.get("self") is not self  # a subclass may keep its own
            and not hasattr(self, name)
        ):
            warnings.warn(
                f"Assigning to `{name}` does not change a loader's batches: its options are fixed "
                f"when it is made. Make a new {type(self).__name__} with that {name}, and call "
                f"its set_epoch() to go on from this one's epoch.",
                stacklevel=2,
            )
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has this loader's position, and none of its loops."""
        return {**vars(self), "_progress": Progress(self._progress.position, self.epoch)}

    @property
    def epoch(self) -> int:
        """The epoch of the next batch, from 0."""
        return self._progress.position.epoch

    def __len__(self) -> int:
        """The steps of the whole current epoch, the same on every rank."""
        asked = self.epoch, self._ranks or found_ranks()
        if self._length[0] != asked:
            share = self._rank_epoch(Position(self.epoch)).share
            before = -(-self._course.first(self.epoch) // share.round) * share.accumulate
            self._length = asked, before + len(share)
        return self._length[1]

    def __iter__(self) -> Generator[Batch, None, None]:
        batches = self._tracked_loop()
        next(batches)
        return cast(Generator[Batch, None, None], batches)

    def peek(self) -> Batch:
        """The batch that the running loop gives next, or else a new loop. Nothing moves."""
        goes_on = self._restored or self._progress.running()
        rest = self._rank_epoch(self._progress.position if goes_on else Position(self.epoch))
        if not rest.share.has(1):  # with drop_last, a state of fewer ranks may leave no whole step
            rest = self._rank_epoch(Position(self.epoch + 1))
        if not rest.share.has(1):
            raise self._no_batch("there is none to peek at")
        chunks = feed(replace(rest, steps=1), num_workers=0, prefetch=0)
        return next(self._batches([next(chunks)]))

    def forever(self) -> Iterator[Batch]:
        """Epoch after epoch, until a mix runs out. It follows set_epoch() and states at once."""
        while True:
            if not self._rank_epoch(Position(self.epoch)).share.has(1):
                if self._course.has_ended(self.epoch):
                    return
                # What a change left of an epoch may be too little for a step.
                if not (self._course.changes and self.epoch == self._course.begins.epoch):
                    raise self._no_batch("forever() would hang")
            moves = self._moves
            with closing(iter(self)) as batches:
                for batch in batches:
                    yield batch
                    if moves != self._moves:
                        break

    def set_epoch(self, epoch: int) -> None:
        """Go to an epoch's start, unless the loader is in that epoch already."""
        epoch = int_at_least("epoch", epoch, 0)
        progress = self._progress
        self._rest_is_empty = self._restored and progress.position == Position(
            epoch + 1, 0, ended=True
        )
        if epoch == self.epoch:
            progress.next_epoch = epoch
        elif not self._rest_is_empty:
            if epoch < self._course.begins.epoch:
                self._course, self._length = self._course.fresh(), (None, 0)
            progress.jump(Position(epoch))
            self._loaded, self._restored = Position(), False
            self._moves += 1

    def state_dict(self) -> dict[str, Any]:
        """The position after the loop's last batch: small, JSON-safe, equal on ranks."""
        position = _clamped(self._progress.position, self._course)
        return write_state(self._identity() | deepcopy(self._course.saved(position)), position)

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Make the next loop go on from a state, at any world size and worker count.

        With `strict=False`, the options and a mix's sources may have changed. No row is repeated.
        """
        position = read_position(state)
        own = deepcopy(dict(state))
        course, is_changed = self._course.resumed(own, self._identity(), boolean("strict", strict))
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
        self._progress.jump(position)
        self._restored, self._rest_is_empty = True, False
        self._moves += 1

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

    def _rank_epoch(self, position: Position, course: Course | None = None) -> RankEpoch:
        # Ranks are looked up late: a framework may start its processes after the loader is made.
        ranks, course = self._ranks or found_ranks(), course or self._course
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

    def _tracked_loop(self) -> Generator[Batch | None, None, None]:
        loop = self._progress.open(restart=not self._restored)
        try:
            yield None  # taken by __iter__: a generator that never started would not run `finally`
            loop.in_for = is_resumed_by_for(inspect.currentframe())
            yield from self._loop(loop)
        finally:
            self._progress.close(loop)

    def _loop(self, loop: Loop) -> Generator[Batch, None, None]:
        if self._rest_is_empty:
            self._restored = self._rest_is_empty = False
            return
        # Another loop may have moved the position since iter(), as in zip(loader, loader).
        progress = self._progress
        epoch, course, moves = progress.next_epoch, self._course, self._moves
        start = progress.position._replace(epoch=epoch) if self._restored else Position(epoch)
        self._restored, rest, first = False, self._rank_epoch(start), course.first(epoch)
        has, end = rest.share.has, Position(epoch + 1, ended=True)
        if not has(1):
            progress.advance(loop, end)
            return
        with closing(feed(rest, self._num_workers, self._prefetch)) as chunks:
            for step, tensors in enumerate(self._batches(chunks), 1):
                # The epoch ends with its last batch: a framework that trusts len() asks no more.
                if moves == self._moves:
                    loop.taken = step
                    position = _after(rest.share, step, epoch, first) if has(step + 1) else end
                    progress.advance(loop, position)
                    course.passed(position)
                yield tensors
        if loop in progress.loops:
            progress.advance(loop, end)  # an inner loop of the last step may still be open

    def _batches(self, chunks: Iterable[list[Arrays]]) -> Iterator[Batch]:
        arrays = chain.from_iterable(chunks)
        return on_device(arrays if self._with_index else _unindexed(arrays), self._device)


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
    """The arguments of our own constructors among a loader's classes."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("loaders.")]
    arguments = [a for base in ours for a in inspect.signature(base).parameters.values()]
    return frozenset(a.name for a in arguments if a.kind != a.VAR_KEYWORD)


def _unindexed(batches: Iterable[Arrays]) -> Iterator[Arrays]:
    for batch in batches:
        del batch["index"]
        batch.pop("source_index", None)
        yield batch
