"""Building a rank's batches ahead of the loop, in a thread or in worker processes."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from loaders.batches.builder import Arrays, Builder
from loaders.plans.plan import EpochPlan
from loaders.plans.runs import edges_of
from loaders.plans.steps import Chunk, RankSteps


@dataclass(frozen=True)
class RankEpoch(IterableDataset[list[Arrays]]):
    """The rest of an epoch on one rank. A worker gets a copy, and plans the epoch for itself."""

    epoch: Callable[[], tuple[EpochPlan, Builder]]
    start: tuple[int, int, int]  # as RankSteps has it: `start`, `skip` and `done`
    ranks: tuple[int, int]
    drop_last: bool
    accumulate: int
    spares_count: bool  # whether a row that is only repeated carries its loss
    with_step_tokens: bool
    steps: int  # in a chunk

    @cached_property
    def parts(self) -> tuple[EpochPlan, Builder]:
        return self.epoch()

    @cached_property
    def share(self) -> RankSteps:
        (start, skip, done), bounds = self.start, self.parts[0].bounds
        return RankSteps(bounds, start, *self.ranks, self.drop_last, self.accumulate, skip, done)

    def __reduce__(self) -> tuple[object, ...]:
        # Without the cached plan, whose closures cannot be pickled.
        return RankEpoch, tuple(getattr(self, field.name) for field in fields(self))

    def __iter__(self) -> Iterator[list[Arrays]]:
        """A worker's chunks. Workers take turns, and DataLoader reads them in turn."""
        worker = get_worker_info()
        assert worker is not None
        return map(self.build, islice(self.chunks(), worker.id, None, worker.num_workers))

    def chunks(self) -> Iterator[Chunk]:
        return self.share.chunks(self.steps, all_ranks=self.with_step_tokens)

    def build(self, chunk: Chunk) -> list[Arrays]:
        (plan, builder), count = self.parts, len(chunk.sizes)
        batches, labels, is_own = [], np.zeros(count, np.int64), np.zeros(count, bool)
        is_own[chunk.own] = True
        for run, rows in plan.in_stretches(chunk.starts, chunk.sizes):
            sizes, own = chunk.sizes[run], is_own[run]
            if self.with_step_tokens:
                by_row = builder.label_counts(rows)
                assert by_row is not None
                labels[run] = np.add.reduceat(by_row, edges_of(sizes)[:-1])
            if own.all():
                batches += builder.build(rows, sizes)
            elif own.any():
                batches += builder.build(rows[own.repeat(sizes)], sizes[own])
        busy = count - chunk.spare
        for batch in batches[int(is_own[:busy].sum()) :]:
            batch["index"][:] = -1
            if not self.spares_count:
                builder.blank(batch)
        if self.with_step_tokens:
            labels[busy:], size = 0, self.share.round
            totals = labels.reshape(-1, size).sum(axis=1).repeat(size)[is_own]
            for batch, total in zip(batches, totals, strict=True):
                batch["step_tokens"] = np.array(total)
        return batches


def feed(rest: RankEpoch, num_workers: int, prefetch: int) -> Generator[list[Arrays], None, None]:
    """The chunks in order. Closing the generator ends its thread or its workers."""
    ahead = -(-prefetch // rest.steps)
    if num_workers:
        return _from_workers(rest, num_workers, max(ahead, 1))
    if prefetch:
        return _from_thread(rest, ahead)
    return (rest.build(chunk) for chunk in rest.chunks())


def _from_thread(rest: RankEpoch, ahead: int) -> Generator[list[Arrays], None, None]:
    with ThreadPoolExecutor(1, "corpusmill-prefetch") as pool:
        futures = (pool.submit(rest.build, chunk) for chunk in rest.chunks())
        pending = deque(islice(futures, 1))
        try:
            while pending:
                batches = pending.popleft().result()
                pending.extend(islice(futures, ahead - len(pending)))
                yield batches
        finally:
            # Not shutdown(cancel_futures=True), which fails while the interpreter exits.
            for future in pending:
                future.cancel()


def _from_workers(rest: RankEpoch, workers: int, ahead: int) -> Generator[list[Arrays], None, None]:
    # Arrays travel by pipe, not in shared memory, so kill -9 leaves nothing behind. A generator
    # of its own keeps DataLoader from drawing on the one that seeds the user's dropout.
    stock = DataLoader(
        rest,
        batch_size=None,
        num_workers=workers,
        prefetch_factor=ahead,
        collate_fn=list,
        generator=torch.Generator("cpu"),
    )
    with torch.device("cpu"):  # DataLoader draws its seed into a tensor on the default device
        chunks = iter(stock)
    try:
        yield from chunks
    finally:
        # Left to its __del__, the workers would live as long as any traceback that holds it.
        chunks._shutdown_workers()  # type: ignore[attr-defined]
