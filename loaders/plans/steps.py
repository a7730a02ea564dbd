"""One rank's part of a plan. Ranks take turns at the batches, and share the last step's."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from loaders.format.columns import Array
from loaders.plans.plan import Bounds

_LOOKUP = 1024  # steps whose slots are worked out at once


@dataclass(frozen=True)
class Chunk:
    """Consecutive steps of one rank, built together."""

    starts: Array  # [steps] each batch's first slot
    sizes: Array  # [steps] its rows
    spare: bool = False  # the one row here belongs to another rank


@dataclass(frozen=True)
class RankSteps:
    """The steps that a rank takes from batch `start` to the end of the epoch."""

    bounds: Bounds
    start: int
    rank: int
    world_size: int
    drop_last: bool

    def __len__(self) -> int:
        full, rest = divmod(len(self.bounds) - self.start, self.world_size)
        return full + (rest > 0 and not self.drop_last)

    def has(self, steps: int) -> bool:
        """Whether there are at least so many."""
        spare = 0 if self.drop_last else self.world_size - 1
        needed = self.start + steps * self.world_size - spare
        return self.bounds.at_most(needed) == needed

    def chunks(self, steps: int) -> Iterator[Chunk]:
        """Chunks of up to `steps` steps. The first has one, so that the loop starts at once."""
        first, lookup = 0, 1
        while True:
            reached = self.bounds.at_most(self.start + (first + lookup) * self.world_size)
            turns = np.arange(first, (reached - self.start) // self.world_size)
            if not len(turns):
                break
            starts, sizes = self.bounds.slots(self.start + turns * self.world_size + self.rank)
            for low in range(0, len(turns), steps):
                yield Chunk(starts[low : low + steps], sizes[low : low + steps])
            first, lookup = first + len(turns), min(32 * lookup, _LOOKUP)
        if self.has(first + 1):
            yield self._last_step(self.start + first * self.world_size)

    def _last_step(self, first: int) -> Chunk:
        """Fewer batches than ranks are left. They are split, which keeps each within its budget."""
        starts, sizes = self.bounds.slots(np.arange(first, len(self.bounds)))
        parts = np.ones_like(sizes)
        busy = min(self.world_size, int(sizes.sum()))
        for _ in range(busy - len(sizes)):
            parts[np.argmax(sizes / parts)] += 1
        pieces = [
            (start + size * part // count, start + size * (part + 1) // count)
            for start, size, count in np.column_stack([starts, sizes, parts]).tolist()
            for part in range(count)
        ]
        low, high = pieces[self.rank % busy]
        return Chunk(np.array([low]), np.array([high - low]), spare=self.rank >= busy)
