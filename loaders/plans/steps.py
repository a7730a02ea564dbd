"""One rank's part of a plan. Ranks take turns at the batches, and share the last step's."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from loaders.format.columns import Array
from loaders.plans.plan import BatchBounds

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

    bounds: BatchBounds
    start: int
    rank: int
    world_size: int
    drop_last: bool

    def __len__(self) -> int:
        full, rest = divmod(len(self.bounds) - self.start, self.world_size)
        return full + (rest > 0 and not self.drop_last)

    def chunks(self, steps: int) -> Iterator[Chunk]:
        """Chunks of up to `steps` steps. The first has one, so that the loop starts at once."""
        full = (len(self.bounds) - self.start) // self.world_size
        for first in range(0, full, _LOOKUP):
            turns = np.arange(first, min(first + _LOOKUP, full))
            starts, sizes = self.bounds.slots(self.start + turns * self.world_size + self.rank)
            edges = [0, *range(steps if first else 1, len(turns), steps), len(turns)]
            for low, high in itertools.pairwise(edges):
                yield Chunk(starts[low:high], sizes[low:high])
        if len(self) > full:
            yield self._last_step(self.start + full * self.world_size)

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
