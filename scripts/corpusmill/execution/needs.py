"""The threads, memory and time that a job asks a cluster for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from corpusmill.planning.plan import PlannedTask

_MB = 2**20


@dataclass(frozen=True)
class ResourceRequest:
    threads: int
    mem_mb: int
    minutes: int
    gpus: int = 0


def needs(tasks: Sequence[PlannedTask]) -> ResourceRequest:
    """Return what a job asks for that runs these tasks of one stage, one after another."""
    cost, sizes = tasks[0].cost, [task.size / _MB for task in tasks]
    model_mb = max(task.setup.memory_mb for task in tasks)
    setup = tasks[0].setup
    return ResourceRequest(
        threads=setup.threads
        or min(cost.max_threads, 1 + int(math.sqrt(max(sizes) / cost.one_thread_mb))),
        mem_mb=int(500 + model_mb + cost.memory * min(max(sizes), cost.held_mb)),
        minutes=setup.minutes or 5 + int(sum(sizes) / cost.mb_per_minute),
        gpus=setup.gpus,
    )
