"""A process's rank and world size, as the user states them or as torch has them."""

import os

import torch

from loaders.errors import InputError
from loaders.runtime.options import int_at_least


def stated_ranks(rank: object, world_size: object) -> tuple[int, int] | None:
    """Return the caller's own rank and world size, if any."""
    if rank is None and world_size is None:
        return None
    if world_size is None or (rank is None and world_size != 1):
        raise InputError("Give both rank and world_size, or neither to use torch.distributed's.")
    ranks = int_at_least("rank", rank or 0, 0), int_at_least("world_size", world_size, 1)
    if ranks[0] >= ranks[1]:
        raise InputError(f"rank={rank} is outside world_size={world_size}. Ranks count from 0.")
    return ranks


def found_ranks() -> tuple[int, int]:
    """Return the rank and world size of torch.distributed, else of torchrun, else of one process.

    Never from SLURM's variables: the tasks of a job need not be ranks of one training run.
    """
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    rank, size = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    if not rank or not size:
        return 0, 1
    if not (rank.isdecimal() and size.isdecimal() and int(rank) < int(size)):
        raise InputError(
            f"The variables RANK={rank!r} and WORLD_SIZE={size!r} name no rank. Unset them, or "
            f"give the loader rank and world_size."
        )
    return int(rank), int(size)
