"""Where a loader stands, as loops over it begin, move and are discarded.

Each loop keeps its own position, and a new one goes on from the loop that moved last.

A loop's first batch may be only a look, as in `next(iter(loader))`. So it counts once one of these
shows that it was a step:

- The loop is asked for a second batch.
- The loop is discarded, and so was the one before it, after one batch each. The caller then takes
  every step this way.
- The loop is discarded for one that has been made already. Lightning does so at an epoch's end.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from loaders.runtime.state import Position


@dataclass(eq=False)
class Loop:
    """One `iter(loader)` or `forever()`, from the moment that it is asked for a batch."""

    position: Position
    jumps: int  # the loader's, when this loop began
    lone_batches: int  # likewise
    taken: int = 0  # batches
    counted: int = 0  # those of them that are known to be steps
    overtaken_by: int = 0  # the steps of other loops since this one moved
    has_successor: bool = False  # another loop has been made, and has not yet begun

    @property
    def is_abandoned(self) -> bool:
        """Whether this is taken to be an iterator that is merely kept in a variable.

        The alternative is a loop that waits for a shorter one within its step. Only the state that
        the loader reports depends on this, and no batch does.
        """
        return self.overtaken_by >= max(self.taken, 2)


@dataclass
class Progress:
    last_step: Position = field(default_factory=Position)  # the position after it
    is_restored: bool = False  # no step has followed the state that was loaded
    skips_a_loop: bool = False  # set_epoch() has asked for the epoch which that state ended
    jumps: int = 0  # by set_epoch(), restart() or a state. A loop from before one no longer counts
    lone_batches: int = 0  # loops in a row that were discarded after one batch
    loops: list[Loop] = field(default_factory=list)  # the open ones; the last has moved last

    @property
    def position(self) -> Position:
        """The position that the loader reports. A loop that is discarded gives way to its outer."""
        return self.loops[-1].position if self.loops else self.last_step

    def start(self, train: bool) -> Position:
        """Return where a new loop begins.

        Evaluation restarts, unless a state has just been loaded.
        """
        return self.last_step if train or self.is_restored else Position(self.last_step.epoch)

    def jump(self, position: Position, *, is_restored: bool = False) -> None:
        self.last_step, self.is_restored, self.skips_a_loop = position, is_restored, False
        self.jumps, self.lone_batches, self.loops = self.jumps + 1, 0, []

    def skip_to(self, position: Position) -> None:
        """The running loop goes on from this position, or else the next one does."""
        if self.loops:
            self._move(self.loops[-1], position, is_step=True)
        else:
            self.jump(position, is_restored=True)

    def follows(self, loop: Loop) -> bool:
        """Return whether the loader's position still moves with this loop."""
        return loop.jumps == self.jumps

    def expect_loop(self) -> None:
        """An iterator has been made. It may never be asked for a batch."""
        for loop in self.loops:
            loop.has_successor = True

    @contextmanager
    def new_loop(self, train: bool) -> Iterator[Loop]:
        for earlier in self.loops:
            earlier.has_successor = False
        loop = Loop(self.start(train), self.jumps, self.lone_batches)
        try:
            yield loop
        finally:
            if train and not loop.counted and self.loops[-1:] == [loop]:
                self._settle_lone_batch(loop)
            elif loop.counted and loop in self.loops:
                self.lone_batches = 0  # a look within its last step and the next are not in a row
            self.loops = [other for other in self.loops if other is not loop]

    def take_batch(self, loop: Loop, position: Position) -> None:
        """The loop gives a batch, and then stands at this position."""
        loop.taken += 1
        self._move(loop, position, is_step=loop.taken > 1)

    def end_epoch(self, loop: Loop, position: Position) -> None:
        """The loop has been asked for a batch past its epoch's last."""
        self._move(loop, position, is_step=True)

    def _move(self, loop: Loop, position: Position, is_step: bool) -> None:
        loop.position, loop.overtaken_by = position, 0
        if not self.follows(loop):
            return
        # The loops that began within this one's step are over, even if they are kept.
        outer = self.loops[: self.loops.index(loop)] if loop in self.loops else self.loops
        self.loops = [*outer, loop]
        if is_step:
            self.lone_batches = 0
            self._count(loop)

    def _settle_lone_batch(self, loop: Loop) -> None:
        if loop.has_successor:
            self.lone_batches = 0
            self._count(loop)
            return
        self.lone_batches += 1
        if self.lone_batches > 1:
            self._count(loop)

    def _count(self, loop: Loop) -> None:
        """The batches of the loop that moved last are steps."""
        self.last_step, self.is_restored, self.skips_a_loop = loop.position, False, False
        if len(self.loops) > 1:
            for outer in self.loops[:-1]:
                outer.overtaken_by += loop.taken - loop.counted
            self.loops = [other for other in self.loops if not other.is_abandoned]
        loop.counted = loop.taken
