"""One rank's part of a plan. Ranks take turns at the batches, and share the last round's.

A round is a batch for each rank, or `accumulate` of them: the batches of one optimizer step.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from loaders.format.columns import Array
from loaders.plans.plan import Bounds
from loaders.plans.runs import expand

_LOOKUP = 1024  # steps whose slots are worked out at once


@dataclass(frozen=True)
class Chunk:
    """Consecutive steps, built together. Each array is [batches]."""

    starts: Array  # each batch's first slot
    sizes: Array  # its rows
    own: slice = field(default_factory=lambda: slice(None))  # the batches of this rank
    spare: int = 0  # so many at the end only repeat a row of another


@dataclass(frozen=True)
class RankSteps:
    """The steps that a rank takes from the round at batch `start` to the end of the epoch."""

    bounds: Bounds
    start: int
    rank: int
    world_size: int
    drop_last: bool
    accumulate: int = 1
    skip: int = 0  # rows of batch `start` that are taken already
    done: int = 0  # steps of the first round that are taken already

    @cached_property
    def round(self) -> int:
        """Its batches."""
        return self.accumulate * self.world_size

    def __len__(self) -> int:
        full, rest = divmod(len(self.bounds) - self.start, self.round)
        return (full + (rest > 0 and not self.drop_last)) * self.accumulate - self.done

    def has(self, steps: int) -> bool:
        """Whether there are at least so many."""
        rounds = -(-(steps + self.done) // self.accumulate)
        needed = self.start + rounds * self.round - (0 if self.drop_last else self.round - 1)
        return self.bounds.at_most(needed) == needed

    def round_after(self, steps: int) -> tuple[int, int, int]:
        """`start`, `skip` and `done` after so many steps."""
        rounds, done = divmod(steps + self.done, self.accumulate)
        return self.start + rounds * self.round, 0 if rounds else self.skip, done

    def taken_after(self, steps: int) -> tuple[int, int]:
        """The batches that all ranks have then taken, and the rows of the next."""
        start, skip, done = self.round_after(steps)
        if not done:
            return start, skip
        if self._is_whole(start):
            return start + done * self.world_size, 0
        batches, skips, _ = self._last_round
        if (piece := done * self.world_size) >= len(batches):
            return len(self.bounds), 0
        return int(batches[piece]), int(skips[piece])

    def chunks(self, steps: int, all_ranks: bool = False) -> Iterator[Chunk]:
        """Chunks of about `steps` steps. The first has one round, so the loop starts at once.

        With `all_ranks`, they have the whole of each round.
        """
        step = 1 if all_ranks else self.world_size
        offsets = np.arange(0 if all_ranks else self.rank, self.round, step)
        in_chunk = max(1, steps // self.accumulate)  # rounds
        size, most = in_chunk * len(offsets), -(-_LOOKUP // (in_chunk * self.accumulate)) * in_chunk
        first, lookup, done = 0, 1, self.done
        while True:
            reached = self.bounds.at_most(self.start + (first + lookup) * self.round)
            rounds = np.arange(first, (reached - self.start) // self.round)
            if not len(rounds):
                break
            starts, sizes = self._slots(
                (self.start + rounds[:, None] * self.round + offsets).ravel()
            )
            for low in range(0, len(starts), size):
                own = self._own(done, all_ranks)
                yield Chunk(starts[low : low + size], sizes[low : low + size], own)
                done = 0
            first, lookup = first + len(rounds), min(32 * lookup, most)
        if self.has(first * self.accumulate - self.done + 1):
            busy = len(self._last_round[0])
            own, spare = self._own(done, all_ranks), int((offsets >= busy).sum())
            yield Chunk(*self._pieces(offsets % busy), own, spare)

    def batch(self, number: int) -> Chunk | None:
        """That of any rank, by its number among those of all ranks. None past the end."""
        rounds, piece = divmod(number - self.start, self.round)
        if not self.has(rounds * self.accumulate - self.done + 1):
            return None
        if self._is_whole(number - piece):
            return Chunk(*self._slots(np.array([number])))
        return Chunk(*self._pieces(np.array([piece % len(self._last_round[0])])))

    def _own(self, done: int, all_ranks: bool) -> slice:
        if all_ranks:
            return slice(done * self.world_size + self.rank, None, self.world_size)
        return slice(done, None)

    def _is_whole(self, start: int) -> bool:
        return self.bounds.at_most(start + self.round) == start + self.round

    def _slots(self, batches: Array) -> tuple[Array, Array]:
        starts, sizes = self.bounds.slots(batches)
        skips = self.skip * (batches == self.start)
        return starts + skips, sizes - skips

    def _pieces(self, numbers: Array) -> tuple[Array, Array]:
        batches, skips, sizes = (own[numbers] for own in self._last_round)
        return self.bounds.slots(batches)[0] + skips, sizes

    @cached_property
    def _last_round(self) -> tuple[Array, Array, Array]:
        """Each piece's batch, the rows before it there, and its own rows.

        Too few batches are left for a round. They are split, which keeps each within its budget.
        """
        end = len(self.bounds)
        batches = np.arange(end - (end - self.start) % self.round, end)
        _, sizes = self._slots(batches)
        parts = np.ones_like(sizes)
        for _ in range(min(self.round, int(sizes.sum())) - len(sizes)):
            parts[np.argmax(sizes / parts)] += 1
        batches, sizes, counts = (own.repeat(parts) for own in (batches, sizes, parts))
        low, high = (sizes * (expand(0 * parts, parts) + n) // counts for n in (0, 1))
        return batches, low + self.skip * (batches == self.start), high - low
