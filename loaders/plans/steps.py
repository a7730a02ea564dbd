"""The ranks' steps through an epoch's batches. Ranks take turns, and share the last round's.

A round is a batch for each rank, or `accumulate` of them: the batches of one optimizer step. If
too few batches are left for a round, they are split into pieces, which keeps each within its
budget. What the ranks get, whole or a piece, is numbered from 0 in the order of steps and ranks.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from loaders.format.columns import Array
from loaders.plans.epoch import EpochPlan
from loaders.plans.runs import locate, numbered
from loaders.plans.spans import TO_THE_END


@dataclass(frozen=True)
class Chunk:
    """Consecutive steps, built together. Each array is [batches]."""

    numbers: Array  # among the steps' batches
    batches: Array  # of the plan
    skips: Array  # each one's first rows that are not taken
    ends: Array  # and the row before which it ends
    of_rank: slice = field(default_factory=lambda: slice(None))  # the ones that this rank gets
    spare: int = 0  # so many at the end only repeat a row of another


@dataclass(frozen=True)
class Steps:
    """The steps from the plan's batch `first`, less `skip` of its rows, to the end of the epoch."""

    plan: EpochPlan
    world_size: int
    accumulate: int
    drop_last: bool
    first: int = 0
    skip: int = 0

    @cached_property
    def round(self) -> int:
        """The batches in a round."""
        return self.accumulate * self.world_size

    def __len__(self) -> int:
        full, rest = divmod(len(self.plan) - self.first, self.round)
        return (full + (rest > 0 and not self.drop_last)) * self.accumulate

    def has(self, number: int) -> bool:
        """Return whether some rank gets a batch with this number."""
        end = self.first + (number // self.round + 1) * self.round
        needed = end if self.drop_last else end - self.round + 1
        return self.plan.at_most(needed) == needed

    def taken_before(self, number: int) -> tuple[int, int]:
        """Return the plan's batches that are taken before this number, and the next one's rows."""
        rounds, piece = divmod(number, self.round)
        if not piece or self._is_whole(rounds):
            return self.first + number, 0 if number else self.skip
        last = self._last_round
        if piece >= len(last.batches):
            return len(self.plan), 0
        return int(last.batches[piece]), int(last.skips[piece])

    def batch(self, number: int) -> Chunk:
        """Return the batch with this number, whichever rank gets it."""
        rounds, piece = divmod(number, self.round)
        if self._is_whole(rounds):
            return self._whole(np.array([number]), slice(None))
        return self._pieces(np.array([piece]), slice(None))

    def numbers_of(self, batches: Array, rows: Array) -> tuple[Array, Array]:
        """Undo `batch`, for one row of each of some of the plan's batches.

        It returns the number of each batch that has such a row, and the index of that row among
        those given. Spare ranks make a row come several times.
        """
        numbers, indices = batches - self.first, np.arange(len(batches))
        if self._is_whole(int(numbers.max()) // self.round):
            return numbers, indices
        last, counts = self._last_round, np.ones_like(numbers)
        is_last, starts = batches >= last.batches[0], (last.batches - last.batches[0]) * TO_THE_END
        wanted = (batches[is_last] - last.batches[0]) * TO_THE_END + rows[is_last]
        pieces, _ = locate(starts + last.skips, wanted)
        numbers[is_last] = last.numbers[pieces]
        counts[is_last] = -((pieces - self.round) // len(last.batches))
        repeats = numbered(counts)
        return numbers.repeat(counts) + repeats * len(last.batches), indices.repeat(counts)

    def chunks(
        self, number: int, rank: int, steps: int, growth: int, all_ranks: bool
    ) -> Iterator[Chunk]:
        """Yield a rank's chunks of about `steps` steps, from the step that starts at this number.

        The first has one round, so the loop starts at once, and each has up to `growth` times the
        steps of the one before. With `all_ranks`, chunks have the whole of each round.
        """
        offsets = (
            np.arange(self.round) if all_ranks else np.arange(rank, self.round, self.world_size)
        )
        rounds, done = divmod(number // self.world_size, self.accumulate)
        count = 1
        while True:
            of_rank = slice(done, None)
            if all_ranks:
                of_rank = slice(done * self.world_size + rank, None, self.world_size)
            reached = self.plan.at_most(self.first + (rounds + count) * self.round)
            whole = np.arange(rounds, (reached - self.first) // self.round)
            if not len(whole):
                break
            yield self._whole((whole[:, None] * self.round + offsets).ravel(), of_rank)
            rounds, done = rounds + len(whole), 0
            count = max(1, min(growth * count, steps // self.accumulate))
        if self.has(rounds * self.round):
            yield self._pieces(offsets, of_rank)

    def _is_whole(self, round: int) -> bool:
        end = self.first + (round + 1) * self.round
        return self.plan.at_most(end) == end

    def _whole(self, numbers: Array, of_rank: slice) -> Chunk:
        skips, ends = self.skip * (numbers == 0), np.full(len(numbers), TO_THE_END)
        return Chunk(numbers, self.first + numbers, skips, ends, of_rank)

    def _pieces(self, pieces: Array, of_rank: slice) -> Chunk:
        last = self._last_round
        chosen, spare = pieces % len(last.batches), int((pieces >= len(last.batches)).sum())
        numbers, skips, ends = last.numbers[0] + pieces, last.skips[chosen], last.ends[chosen]
        return Chunk(numbers, last.batches[chosen], skips, ends, of_rank, spare)

    @cached_property
    def _last_round(self) -> Chunk:
        """The last round's pieces. There are fewer than it needs only if there are fewer rows."""
        end = len(self.plan)
        batches = np.arange(end - (end - self.first) % self.round, end)
        sizes = self.plan.sizes(batches) - self.skip * (batches == self.first)
        parts = np.ones_like(sizes)
        for _ in range(min(self.round, int(sizes.sum())) - len(sizes)):
            parts[np.argmax(sizes / parts)] += 1
        batches, sizes, counts = batches.repeat(parts), sizes.repeat(parts), parts.repeat(parts)
        places, skips = numbered(parts), self.skip * (batches == self.first)
        starts, ends = (skips + sizes * (places + more) // counts for more in (0, 1))
        return Chunk(batches[0] - self.first + np.arange(len(batches)), batches, starts, ends)
