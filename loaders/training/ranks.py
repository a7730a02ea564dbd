"""Which of a Trainer's processes get different batches, and which must get the same ones."""

from dataclasses import dataclass

import transformers

from loaders.errors import InputError
from loaders.runtime.loader import Loader
from loaders.runtime.ranks import found_ranks


@dataclass(frozen=True)
class DataRanks:
    """A process's place among the groups that share out the rows.

    A group is the neighbouring processes that hold one tensor-parallel model between them. With
    four processes in groups of two, processes 0 to 3 have the ranks 0, 0, 1 and 1.
    """

    process: int
    processes: int
    group_size: int

    @property
    def rank(self) -> int:
        return self.process // self.group_size

    @property
    def world_size(self) -> int:
        return self.processes // self.group_size

    @property
    def is_first_in_group(self) -> bool:
        return self.process % self.group_size == 0


def data_ranks(trainer: transformers.Trainer) -> DataRanks:
    """Find this process's place, and refuse the ways of running that a loader cannot feed."""
    args = trainer.args
    if args.n_gpu > 1:
        raise InputError(
            f"The Trainer would cut each batch up for {args.n_gpu} GPUs in one process. Start "
            f"it with torchrun, or set CUDA_VISIBLE_DEVICES to one GPU."
        )
    sharding = getattr(getattr(trainer.model, "config", None), "distributed_config", None)
    unsupported = {
        "cp_size": trainer.get_cp_size(),
        "sp_size": trainer.get_sp_size(),
        "pp_size": getattr(sharding, "pp_size", 1),
    }
    for name, size in unsupported.items():
        if size > 1:
            raise InputError(
                f"The Trainer has {name}={size}, but it takes a loader only under data and tensor "
                f"parallelism. Leave {name} out, or write your own loop and give the loader the "
                f"data-parallel rank and world_size."
            )
    return DataRanks(args.process_index, args.world_size, trainer.get_tp_size())


def share_out(loader: Loader, ranks: DataRanks) -> None:
    """Make the loader give this process its share, unless its own options say otherwise."""
    if loader._ranks is None and (found := found_ranks()) != (ranks.process, ranks.processes):
        raise InputError(
            f"This process is rank {found[0]} of {found[1]}, but the Trainer takes it for "
            f"{ranks.process} of {ranks.processes}. On CPUs under torchrun, give the Trainer "
            f"use_cpu=True."
        )
    if loader._ranks is not None and loader._ranks != (ranks.rank, ranks.world_size):
        raise InputError(
            f"The loader is rank {loader._ranks[0]} of {loader._ranks[1]}, but this process's "
            f"data-parallel rank is {ranks.rank} of {ranks.world_size}. Leave rank and world_size "
            f"out of the loader."
        )
    if loader._distribute is False and ranks.world_size > 1:
        raise InputError(
            f"The loader has distribute=False, but the Trainer shares out the rows among its "
            f"{ranks.world_size} ranks. Give each the whole split, and leave distribute out."
        )
    loader._distribute = True
    if ranks.group_size > 1:
        loader._ranks = ranks.rank, ranks.world_size
