"""The threads, memory and time that a job asks a cluster for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from corpusmill.planning.plan import PlannedTask

_MB = 2**20


@dataclass(frozen=True)
class _Cost:
    mb_per_minute: float  # about a tenth of a workstation's rate, for a busy file system
    memory: float  # bytes for each byte of text, up to `held_mb` of it
    held_mb: float = 80
    max_threads: int = 1
    one_thread_mb: float = 64  # four times the text gets twice the threads, each with its memory
    shards: int = 8  # in one cluster job, since a shard alone takes less time than the queue


_LIGHT = _Cost(mb_per_minute=1000, memory=4, shards=32)
_COSTS = {
    "concatenate": _Cost(100, 4),
    "preprocess": _Cost(5, 8),  # the user's code
    "clean": _Cost(5, 8, held_mb=math.inf, shards=2),  # language identification; numbers by row
    "score": _Cost(1, 0),  # the user's model
    "learn_alignment": _Cost(200, 2),
    "align": _Cost(20, 2),
    "rank": _Cost(200, 3, held_mb=math.inf, shards=32),
    "keep": _Cost(1000, 3, held_mb=math.inf, shards=32),
    "sign": _Cost(100, 24, held_mb=math.inf),  # short rows: 600 bytes each
    "match": _Cost(200, 8),
    "connect": _Cost(1000, 1, held_mb=math.inf),
    "index_eval": _Cost(20, 40, held_mb=math.inf),
    "find_overlap": _Cost(50, 4),
    "mask": _Cost(1000, 2, held_mb=math.inf, shards=32),
    "count_words": _Cost(5, 10),  # spaCy
    "train_tokenizer": _Cost(5, 16, held_mb=1024, max_threads=8, one_thread_mb=4),
    "tokenize": _Cost(5, 10),
    "tokenize_chats": _Cost(5, 10),
    "filter": _Cost(1000, 3, held_mb=math.inf, shards=32),
    "sort": _Cost(10_000, 0, shards=64),
    "hash_inputs": _Cost(2000, 0, max_threads=8, one_thread_mb=1024),
    "segment": _Cost(1000, 3, held_mb=math.inf),
    "publish": _Cost(1000, 8, held_mb=math.inf),
}


@dataclass(frozen=True)
class Needs:
    threads: int
    mem_mb: int
    minutes: int
    gpus: int = 0


def needs(tasks: Sequence[PlannedTask]) -> Needs:
    """Of a job that runs these tasks of one rule, one after another."""
    cost, sizes = _COSTS.get(tasks[0].rule, _LIGHT), [task.size / _MB for task in tasks]
    model_mb = max(task.setup.memory_mb for task in tasks)
    setup = tasks[0].setup
    return Needs(
        threads=setup.threads
        or min(cost.max_threads, 1 + int(math.sqrt(max(sizes) / cost.one_thread_mb))),
        mem_mb=int(500 + model_mb + cost.memory * min(max(sizes), cost.held_mb)),
        minutes=setup.minutes or 5 + int(sum(sizes) / cost.mb_per_minute),
        gpus=setup.gpus,
    )


def shards_per_job(rule: str) -> int:
    return _COSTS.get(rule, _LIGHT).shards
