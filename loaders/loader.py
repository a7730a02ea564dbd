"""Epochs, ranks, prefetch and state, once for all loaders."""

import inspect
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any, cast

import torch

from loaders.batches.builder import Arrays, Builder
from loaders.device import Batch, checked_device, on_device
from loaders.errors import InputError
from loaders.feed import Job, feed
from loaders.options import flag, found_ranks, stated_ranks, whole
from loaders.plans.plan import Plan
from loaders.progress import Loop, Progress, is_resumed_by_for
from loaders.split import Split
from loaders.state import Identity, Place, read_state, write_state

_CHUNK_BYTES = 3 << 20  # built at once: enough to hide the cost of a NumPy call
_OBJECT_BYTES = 2000  # a batch's Python objects


class Loader(ABC):
    """An iterable of one rank's batches.

    It is no DataLoader, so that Lightning and Accelerate do not shard it a second time.
    """

    _batch_bytes: int  # roughly the memory that it takes to build a batch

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
    ) -> None:
        if not isinstance(split, Split):
            raise InputError(
                f"{type(self).__name__} takes a split, such as loaders.load(...)['train'], not "
                f"{split!r:.80}."
            )
        self._split = split
        self._train = split.name == "train"
        self._seed = whole("seed", seed, 0)
        self._shuffle = self._train if shuffle is None else flag("shuffle", shuffle)
        self._ranks = stated_ranks(rank, world_size)
        self._drop_last = flag("drop_last", drop_last)
        self._num_workers = whole("num_workers", num_workers, 0)
        self._prefetch = whole("prefetch", prefetch, 0)
        self._device = checked_device(device)
        self._with_index = flag("with_index", with_index)
        self._progress = Progress()
        self._restored = False  # the next loop goes on from the state's place, and does not restart
        self._rest_is_empty = False  # and it asked for the epoch that the restored state ended
        self._moves = 0  # by the caller; a loop from before a move no longer counts
        self._length: tuple[object, int] = None, 0

    @abstractmethod
    def _epoch(self, epoch: int) -> tuple[Plan, Builder]:
        """A pure function of the split, the options and the epoch."""

    @abstractmethod
    def _options(self) -> dict[str, Any]:
        """The loader's own options that decide its batches, as JSON would return them."""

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
        """A copy has this loader's place, and none of its loops."""
        return {**vars(self), "_progress": Progress(self._progress.place, self.epoch)}

    @property
    def epoch(self) -> int:
        """The epoch of the next batch, from 0."""
        return self._progress.place.epoch

    def __len__(self) -> int:
        """The steps of the whole current epoch, the same on every rank."""
        asked = self.epoch, self._ranks or found_ranks()
        if self._length[0] != asked:
            self._length = asked, len(self._job(Place(self.epoch)).share)
        return self._length[1]

    def __iter__(self) -> Generator[Batch, None, None]:
        batches = self._tracked_loop()
        next(batches)
        return cast(Generator[Batch, None, None], batches)

    def peek(self) -> Batch:
        """The batch that the running loop gives next, or else a new loop. Nothing moves."""
        goes_on = self._restored or self._progress.running()
        job = self._job(self._progress.place if goes_on else Place(self.epoch))
        if not len(job.share):  # with drop_last, a state of fewer ranks may leave no whole step
            job = self._job(Place(self.epoch + 1))
        if not len(job.share):
            raise self._no_batch("there is none to peek at")
        chunks = feed(replace(job, steps=1), num_workers=0, prefetch=0)
        return next(self._batches([next(chunks)]))

    def forever(self) -> Iterator[Batch]:
        """Epoch after epoch, without end. It follows set_epoch() and load_state_dict() at once."""
        while True:
            if not len(self):
                raise self._no_batch("forever() would hang")
            moves = self._moves
            with closing(iter(self)) as batches:
                for batch in batches:
                    yield batch
                    if moves != self._moves:
                        break

    def set_epoch(self, epoch: int) -> None:
        """Go to an epoch's start, unless the loader is in that epoch already."""
        epoch = whole("epoch", epoch, 0)
        progress = self._progress
        self._rest_is_empty = self._restored and progress.place == Place(epoch + 1, 0, ended=True)
        if epoch == self.epoch:
            progress.next_epoch = epoch
        elif not self._rest_is_empty:
            progress.jump(Place(epoch))
            self._restored = False
            self._moves += 1

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that the loop took: small, JSON-safe, equal on ranks."""
        return write_state(self._identity(), self._progress.place)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from a state, at any world size and worker count."""
        place = read_state(self._identity(), state)
        if place.batch and place.batch >= len(self._epoch(place.epoch)[0].cuts):
            raise InputError(
                f"The state's batch {place.batch:,} is past its epoch's end. Pass what "
                f"state_dict() returned, unchanged."
            )
        self._progress.jump(place)
        self._restored, self._rest_is_empty = True, False
        self._moves += 1

    def _identity(self) -> Identity:
        split = self._split
        common = {"seed": self._seed, "shuffle": self._shuffle, "drop_last": self._drop_last}
        # Our own class's name, so that a user's subclass shares its states.
        kind = next(c.__name__ for c in type(self).__mro__ if "_options" in vars(c))
        options = {**self._options(), **common}
        return Identity(kind, split.version, split.name, len(split), split.fingerprint, options)

    def _job(self, place: Place) -> Job:
        # Ranks are looked up late: a framework may start its processes after the loader is made.
        ranks = self._ranks or found_ranks()
        steps = max(1, _CHUNK_BYTES // (self._batch_bytes + _OBJECT_BYTES))
        epoch = partial(self._epoch, place.epoch)
        return Job(epoch, place.batch, ranks, self._drop_last, self._train, steps)

    def _no_batch(self, consequence: str) -> InputError:
        return InputError(
            f"An epoch of {self._split!r} has no batch, so {consequence}. Use more rows, smaller "
            f"batches or drop_last=False."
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
        # Another loop may have moved the place since iter(), as in zip(loader, loader).
        progress = self._progress
        epoch, batch = progress.next_epoch, progress.place.batch if self._restored else 0
        self._restored, moves = False, self._moves
        job = self._job(Place(epoch, batch))
        steps, end = len(job.share), Place(epoch + 1, ended=True)
        if not steps:
            progress.advance(loop, end)
            return
        with closing(feed(job, self._num_workers, self._prefetch)) as chunks:
            for step, tensors in enumerate(self._batches(chunks), 1):
                # The epoch ends with its last batch: a framework that trusts len() asks no more.
                if moves == self._moves:
                    loop.taken = step
                    place = Place(epoch, batch + step * job.ranks[1]) if step < steps else end
                    progress.advance(loop, place)
                yield tensors
        if loop in progress.loops:
            progress.advance(loop, end)  # an inner loop of the last step may still be open

    def _batches(self, chunks: Iterable[list[Arrays]]) -> Iterator[Batch]:
        arrays = chain.from_iterable(chunks)
        return on_device(arrays if self._with_index else _unindexed(arrays), self._device)


@cache
def _option_names(kind: type) -> frozenset[str]:
    """The arguments of our own constructors among a loader's classes."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("loaders.")]
    arguments = [a for base in ours for a in inspect.signature(base).parameters.values()]
    return frozenset(a.name for a in arguments if a.kind != a.VAR_KEYWORD)


def _unindexed(batches: Iterable[Arrays]) -> Iterator[Arrays]:
    for batch in batches:
        del batch["index"]
        yield batch
