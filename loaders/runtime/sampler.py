"""The hook through which Lightning tells a loader the epoch that it begins."""

from dataclasses import dataclass

from loaders.runtime.options import int_at_least
from loaders.runtime.progress import Progress
from loaders.runtime.state import Position


@dataclass(frozen=True)
class EpochListener:
    """Stands where a DataLoader has its sampler, whose `set_epoch` Lightning calls each epoch.

    Lightning loads no loader's state from the checkpoint of a finished epoch, and a resumed run
    would repeat the first epoch's batches. So a new loader starts in the first epoch that it is
    told of. Later calls move nothing: Lightning's epochs may be shorter than the loader's.
    """

    progress: Progress

    def set_epoch(self, epoch: int) -> None:
        if not self.progress.jumps and self.progress.last_step == Position():
            self.progress.jump(Position(int_at_least("epoch", epoch, 0)))


@dataclass(frozen=True)
class BatchSampler:
    """What Lightning reads of a DataLoader's `batch_sampler`."""

    sampler: EpochListener
    batch_size: int = 1  # for DeepSpeed's log. Lightning assumes this of any other iterable too
