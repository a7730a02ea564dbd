"""Building a rank's batches ahead of the loop, in a thread or in worker processes."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from loaders.batches.builder import Arrays, Builder
from loaders.plans.plan import EpochPlan
from loaders.plans.runs import expand
from loaders.plans.steps import Chunk, RankSteps


@dataclass(frozen=True)
class RankEpoch(IterableDataset[list[Arrays]]):
    """The rest of an epoch on one rank. A worker gets a copy, and plans the epoch for itself."""

    epoch: Callable[[], tuple[EpochPlan, Builder]]
    start: int
    ranks: tuple[int, int]
    drop_last: bool
    train: bool
    steps: int  # in a chunk

    @cached_property
    def _parts(self) -> tuple[EpochPlan, Builder]:
        return self.epoch()

    @cached_property
    def share(self) -> RankSteps:
        return RankSteps(self._parts[0].bounds, self.start, *self.ranks, self.drop_last)

    def __reduce__(self) -> tuple[object, ...]:
        # Without the cached plan, whose closures cannot be pickled.
        return RankEpoch, (
            self.epoch,
            self.start,
            self.ranks,
            self.drop_last,
            self.train,
            self.steps,
        )

    def __iter__(self) -> Iterator[list[Arrays]]:
        """A worker's chunks. Workers take turns, and DataLoader reads them in turn."""
        worker = get_worker_info()
        assert worker is not None
        chunks = self.share.chunks(self.steps)
        return map(self.build, islice(chunks, worker.id, None, worker.num_workers))

    def build(self, chunk: Chunk) -> list[Arrays]:
        plan, builder = self._parts
        batches = []
        for own in plan.stretches(chunk.starts, chunk.sizes):
            starts, sizes = chunk.starts[own], chunk.sizes[own]
            batches += builder.build(plan.rows(expand(starts, sizes)), sizes)
        if chunk.spare:
            batches[0]["index"][:] = -1
            if not self.train:
                builder.blank(batches[0])
        return batches


def feed(rest: RankEpoch, num_workers: int, prefetch: int) -> Generator[list[Arrays], None, None]:
    """The chunks in order. Closing the generator ends its thread or its workers."""
    ahead = -(-prefetch // rest.steps)
    if num_workers:
        return _from_workers(rest, num_workers, max(ahead, 1))
    if prefetch:
        return _from_thread(rest, ahead)
    return (rest.build(chunk) for chunk in rest.share.chunks(rest.steps))


def _from_thread(rest: RankEpoch, ahead: int) -> Generator[list[Arrays], None, None]:
    with ThreadPoolExecutor(1, "corpusmill-prefetch") as pool:
        futures = (pool.submit(rest.build, chunk) for chunk in rest.share.chunks(rest.steps))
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
