"""One rank's batches in the rest of an epoch, which are built a chunk of steps at a time."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np
from torch.utils.data import IterableDataset, get_worker_info

from loaders.batches.builder import Arrays
from loaders.format.columns import Array
from loaders.plans.epoch import EpochPlan
from loaders.plans.runs import NEVER, edges_of
from loaders.plans.steps import Chunk
from loaders.runtime.building import stretches
from loaders.runtime.excluding import without_excluded
from loaders.runtime.omissions import Omissions
from loaders.runtime.reader import in_use
from loaders.runtime.run import Ranks, Run
from loaders.runtime.state import Position

Chunks = Generator[list[Arrays], None, None]

_CHUNK_BYTES = 8 << 20  # built at once: enough to hide the cost of a NumPy call
_OBJECT_BYTES = 2000  # a batch's Python objects
_RANKS_IN_A_CHUNK = 16  # whose rows cost about as much to count as one rank's do to build
_MOST_SCALE = 6  # of a chunk, where many readers each cost some calls in it
# Each source costs some calls whenever spans are found, so those of several chunks are at once.
_SPANS_OF_A_SOURCE, _MOST_SPANS = 1 << 16, 1 << 18
_MOST_STEPS = 1024  # in a chunk: more save nothing, and a short loop would waste them
_MOST_CHUNKS = 64
_GROWTH = 16  # from each of a mix's first chunks and blocks to the next


@dataclass(frozen=True)
class RankEpoch(IterableDataset[list[Arrays]]):
    """The rest of an epoch on one rank. A worker gets a copy, and plans the epoch for itself."""

    run: Run
    ranks: Ranks
    position: Position
    rank: int
    omissions: Omissions

    def __iter__(self) -> Chunks:
        """Yield a worker's chunks. Workers take turns, and DataLoader reads them in turn."""
        worker = get_worker_info()
        assert worker is not None
        return self.built(worker.id, worker.num_workers)

    @property
    def with_step_tokens(self) -> bool:
        options = self.run.setup.options
        return bool(options.accumulate) and options.COUNTS_LABELS

    @property
    def chunk_steps(self) -> int:
        setup = self.run.setup
        batch_bytes = max(batching.batch_bytes for batching in setup.batchings)
        steps = _CHUNK_BYTES // (
            batch_bytes // min(len(set(setup.readers)), _MOST_SCALE) + _OBJECT_BYTES
        )
        if self.with_step_tokens:
            steps //= -(-self.ranks[-1].world_size // _RANKS_IN_A_CHUNK)
        return max(1, min(steps, _MOST_STEPS))

    def built(self, worker: int = 0, workers: int = 1) -> Chunks:
        """Yield the batches of each of a worker's chunks."""
        setup, chunk_steps = self.run.setup, self.chunk_steps
        steps, number = self.run.steps(self.ranks, self.position)
        # A mix may go through a small source many times in a chunk, which a short loop would waste.
        growth = _GROWTH if setup.mix else NEVER
        chunks = steps.chunks(number, self.rank, chunk_steps, growth, self.with_step_tokens)
        chunks = islice(chunks, worker, None, workers)
        most, size = self._block_chunks(), 1
        with in_use(setup.readers):
            while block := list(islice(chunks, size)):
                built = self._block(steps.plan, block, self.position.batch - number)
                for chunk, (batches, labels) in zip(block, built, strict=True):
                    yield self._finished(chunk, batches, labels, steps.round)
                if not setup.mix or len(block[-1].batches) >= chunk_steps // 2:
                    size = min(growth * size, most)

    def _block_chunks(self) -> int:
        """Return how many chunks have their spans found at once."""
        setup = self.run.setup
        spans = self.chunk_steps * max(batching.batch_spans for batching in setup.batchings)
        if self.with_step_tokens:
            spans *= self.ranks[-1].world_size
        fitting = int(min(_SPANS_OF_A_SOURCE * sum(setup.used), _MOST_SPANS) / spans)
        return max(1, min(fitting, _MOST_CHUNKS))

    def _block(
        self, plan: EpochPlan, block: Sequence[Chunk], offset: int
    ) -> Iterator[tuple[list[Arrays], Array]]:
        """Yield each chunk's batches of this rank, and the labels in each of all its batches.

        `offset` is a batch's number in the epoch, less its number in a chunk.
        """
        setup, edges = self.run.setup, edges_of(np.array([len(chunk.batches) for chunk in block]))
        numbers = np.concatenate([chunk.batches for chunk in block])
        in_epoch = offset + np.concatenate([chunk.numbers for chunk in block])
        skips = np.concatenate([chunk.skips for chunk in block])
        ends = np.concatenate([chunk.ends for chunk in block])
        is_own, labels = np.zeros(len(numbers), bool), np.zeros(len(numbers), np.int64)
        for chunk, first, end in zip(block, edges, edges[1:], strict=False):
            is_own[first:end][chunk.of_rank] = True

        # The other ranks' spans are needed only to count labels that differ from row to row.
        row_labels = {batching.row_labels for batching in setup.batchings}
        are_even = len(row_labels) == 1 and None not in row_labels and not self.omissions.exclusions
        counts_labels = self.with_step_tokens and not are_even
        if self.with_step_tokens and not counts_labels:
            labels = (np.minimum(plan.sizes(numbers), ends) - skips) * row_labels.pop()
        wanted = np.arange(len(numbers)) if counts_labels else np.flatnonzero(is_own)
        chunk_ends = wanted.searchsorted(edges[1:])

        units = plan.units(numbers[wanted], (skips[wanted], ends[wanted]))
        batches: list[Arrays] = []
        first = done = 0
        for stretch in stretches(setup, plan, units):
            end = first + len(stretch.sizes)
            within = chunk_ends[(first < chunk_ends) & (chunk_ends < end)].tolist()
            for low, high in pairwise([first, *within, end]):
                part = stretch.between(low - first, high - first)
                names = self.position.epoch, in_epoch[wanted[low:high]]
                part = without_excluded(part, self.omissions, *names)
                if counts_labels:
                    labels[low:high] = part.label_counts()
                batches += part.only(is_own[wanted[low:high]]).build()
                if high == chunk_ends[done]:
                    yield batches, labels[edges[done] : edges[done + 1]]
                    batches, done = [], done + 1
                stretch.read_ahead()  # not before the first batch, which is to come at once
            first = end

    def _finished(
        self, chunk: Chunk, batches: list[Arrays], labels: Array, round: int
    ) -> list[Arrays]:
        """Mark the batches that only repeat a row, and add `step_tokens`."""
        setup, busy = self.run.setup, len(chunk.batches) - chunk.spare
        for batch in batches[len(range(busy)[chunk.of_rank]) :]:
            batch["index"] = np.full_like(batch["index"], -1)
            if setup.options.accumulate or not setup.train:
                setup.readers[0].builder.blank(batch)
        if self.with_step_tokens:
            labels[busy:] = 0
            totals = labels.reshape(-1, round).sum(axis=1).repeat(round)[chunk.of_rank]
            for batch, total in zip(batches, totals, strict=True):
                batch["step_tokens"] = np.array(total)
        return batches if setup.finishing is None else list(map(setup.finishing, batches))
