"""Epochs, ranks, prefetch and state, once for all loaders."""

import inspect
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any, cast

import torch

from loaders.batches.builder import Arrays, Builder
from loaders.batches.fields import chosen_fields
from loaders.batches.row_columns import RowColumns
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.origin import in_blocks
from loaders.plans.keys import derive
from loaders.plans.plan import EpochPlan
from loaders.plans.windows import DEFAULT_WINDOW_MB, Visits, largest_window
from loaders.runtime.device import Batch, checked_device, on_device
from loaders.runtime.feed import RankEpoch, feed
from loaders.runtime.options import boolean, found_ranks, int_at_least, number_between, stated_ranks
from loaders.runtime.progress import Loop, Progress, is_resumed_by_for
from loaders.runtime.state import Identity, Position, read_state, write_state
from loaders.runtime.windows import EpochWindows
from loaders.split import Split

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
        with_fields: Sequence[str] = (),
        window_mb: float = DEFAULT_WINDOW_MB,
    ) -> None:
        if not isinstance(split, Split):
            raise InputError(
                f"{type(self).__name__} takes a split, such as loaders.load(...)['train'], not "
                f"{split!r:.80}."
            )
        self._split = split
        self._train = split.name == "train"
        self._seed = int_at_least("seed", seed, 0)
        self._shuffle = self._train if shuffle is None else boolean("shuffle", shuffle)
        self._ranks = stated_ranks(rank, world_size)
        self._drop_last = boolean("drop_last", drop_last)
        self._num_workers = int_at_least("num_workers", num_workers, 0)
        self._prefetch = int_at_least("prefetch", prefetch, 0)
        self._device = checked_device(device)
        self._with_index = boolean("with_index", with_index)
        self._with_fields = tuple(chosen_fields(split.rows.fields, with_fields))
        self._window_mb = number_between("window_mb", window_mb, 0.001, 2**30)
        if parts := split.parts:
            window = largest_window(in_blocks(parts.sizes), int(self._window_mb * 2**20))
            needed = min(
                2 * (window + 4096 * min(len(parts), 1024)), int(in_blocks(parts.sizes).sum())
            )
            parts.rows.segments.source.check_room(needed, f"two windows of window_mb={window_mb:g}")
        self._progress = Progress()
        self._restored = (
            False  # the next loop goes on from the state's position, and does not restart
        )
        self._rest_is_empty = False  # and it asked for the epoch that the restored state ended
        self._moves = 0  # by the caller; a loop from before a move no longer counts
        self._length: tuple[object, int] = None, 0

    @abstractmethod
    def _epoch(self, epoch: int) -> tuple[EpochPlan, Builder]:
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
            self._length = asked, len(self._rank_epoch(Position(self.epoch)).share)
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
        """Epoch after epoch, without end. It follows set_epoch() and load_state_dict() at once."""
        while True:
            if not self._rank_epoch(Position(self.epoch)).share.has(1):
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
            progress.jump(Position(epoch))
            self._restored = False
            self._moves += 1

    def state_dict(self) -> dict[str, Any]:
        """The position after the loop's last batch: small, JSON-safe, equal on ranks."""
        return write_state(self._identity(), self._progress.position)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from a state, at any world size and worker count."""
        position = read_state(self._identity(), state)
        if (
            position.batch
            and self._epoch(position.epoch)[0].bounds.at_most(position.batch + 1) <= position.batch
        ):
            raise InputError(
                f"The state's batch {position.batch:,} is past its epoch's end. Pass what "
                f"state_dict() returned, unchanged."
            )
        self._progress.jump(position)
        self._restored, self._rest_is_empty = True, False
        self._moves += 1

    def _windows(
        self, epoch: int, in_order: bool, quota: Array | None = None
    ) -> EpochWindows | None:
        """None for a split of one segment, and for rows that must go to and fro among segments."""
        if not (parts := self._split.parts):
            return None
        key = derive(self._seed, epoch, "segments") if self._shuffle else None
        visits = Visits.of(parts.groups, parts.counts, epoch, quota)
        if in_order:
            if (order := parts.in_view_order()) is None:
                return None
            visits = visits[order]
        return EpochWindows(parts, visits, int(self._window_mb * 2**20), key)

    def _columns(self, windows: EpochWindows | None) -> RowColumns:
        rows = self._split.rows if windows is None else windows.rows
        fields = chosen_fields(rows.fields, self._with_fields)
        return RowColumns(rows.ids, rows.text, fields, self._split.stored, rows.loss)

    def _identity(self) -> Identity:
        split = self._split
        common = {"seed": self._seed, "shuffle": self._shuffle, "drop_last": self._drop_last}
        # Our own class's name, so that a user's subclass shares its states.
        kind = next(c.__name__ for c in type(self).__mro__ if "_options" in vars(c))
        options = {**self._options(), **common}
        if split.parts is not None and self._window_mb != DEFAULT_WINDOW_MB:
            options["window_mb"] = self._window_mb
        return Identity(kind, split.version, split.name, len(split), split.fingerprint, options)

    def _rank_epoch(self, position: Position) -> RankEpoch:
        # Ranks are looked up late: a framework may start its processes after the loader is made.
        ranks = self._ranks or found_ranks()
        steps = max(1, _CHUNK_BYTES // (self._batch_bytes + _OBJECT_BYTES))
        epoch = partial(self._epoch, position.epoch)
        return RankEpoch(epoch, position.batch, ranks, self._drop_last, self._train, steps)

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
        # Another loop may have moved the position since iter(), as in zip(loader, loader).
        progress = self._progress
        epoch, batch = progress.next_epoch, progress.position.batch if self._restored else 0
        self._restored, moves = False, self._moves
        rest = self._rank_epoch(Position(epoch, batch))
        has, end = rest.share.has, Position(epoch + 1, ended=True)
        if not has(1):
            progress.advance(loop, end)
            return
        with closing(feed(rest, self._num_workers, self._prefetch)) as chunks:
            for step, tensors in enumerate(self._batches(chunks), 1):
                # The epoch ends with its last batch: a framework that trusts len() asks no more.
                if moves == self._moves:
                    loop.taken = step
                    position = (
                        Position(epoch, batch + step * rest.ranks[1]) if has(step + 1) else end
                    )
                    progress.advance(loop, position)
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
