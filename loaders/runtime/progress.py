"""Which position a loader reports, when several loops run over it.

It is the position of the loop that moved last. When that loop is discarded, and began within
another that is still running, it is the other's again.
"""

import dis
import inspect
from dataclasses import dataclass, field
from types import FrameType

from loaders.runtime.state import Position


@dataclass(eq=False)
class Loop:
    """One `iter(loader)`."""

    position: Position
    follows_an_epoch: bool
    in_for: bool = False  # a `for` statement takes its batches, and not calls of next()
    taken: int = 0  # batches

    def is_left_behind_by(self, newer: "Loop") -> bool:
        """Whether this is an iterator that is merely kept in a variable, while `newer` trains.

        `batches = iter(loader); next(batches)` before the real loop is common, and must not hold
        the state back. It shows by having given one batch only, or by falling an epoch behind.
        """
        if self.in_for or not (newer.in_for or newer.taken > 1):
            return False
        only_looked = self.taken == 1 and not self.follows_an_epoch
        return only_looked or newer.position.epoch - newer.position.ended > self.position.epoch


@dataclass
class Progress:
    position: Position = field(default_factory=Position)
    # Where a new loop starts. It does not go back when an inner loop is discarded, so no kept
    # iterator can make the epochs after it repeat.
    next_epoch: int = 0
    loops: list[Loop] = field(default_factory=list)  # those that are open, outermost first

    def jump(self, position: Position) -> None:
        self.position, self.next_epoch, self.loops = position, position.epoch, []

    def open(self, *, restart: bool) -> Loop:
        loop = Loop(Position(self.next_epoch) if restart else self.position, self.position.ended)
        self.position, self.loops = loop.position, [*self.loops, loop]
        return loop

    def advance(self, loop: Loop, position: Position) -> None:
        """The loop goes on, so those that began within it no longer count."""
        loop.position = self.position = position
        self.next_epoch = position.epoch
        if len(self.loops) != 1 or self.loops[0] is not loop:
            outer = self.loops[: self.loops.index(loop)] if loop in self.loops else self.loops
            self.loops = [*(other for other in outer if not other.is_left_behind_by(loop)), loop]

    def close(self, loop: Loop) -> None:
        innermost = self.loops[-1:] == [loop]
        self.loops = [other for other in self.loops if other is not loop]
        if innermost:
            running = self.running()
            self.position = running.position if running else self.position
            if not running:
                self.next_epoch = self.position.epoch

    def running(self) -> Loop | None:
        """The innermost open loop that has given a batch."""
        return next((loop for loop in reversed(self.loops) if loop.taken), None)


def is_resumed_by_for(frame: FrameType | None) -> bool:
    """Whether a `for` statement runs this generator, maybe through others such as tqdm's."""
    while frame and frame.f_code.co_flags & inspect.CO_GENERATOR:
        frame = frame.f_back
    return frame is not None and frame.f_code.co_code[frame.f_lasti] == dis.opmap["FOR_ITER"]
