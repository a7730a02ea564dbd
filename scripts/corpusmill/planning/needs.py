"""The threads, memory and time that a job asks a cluster for."""

import math
from dataclasses import dataclass

from corpusmill.planning.plan import Job

_MB = 2**20


@dataclass(frozen=True)
class _Cost:
    mb_per_minute: float  # about a tenth of a workstation's rate, for a busy file system
    memory: float  # bytes for each byte of text, up to `held_mb` of it
    held_mb: float = 80
    max_threads: int = 1
    one_thread_mb: float = 64  # four times the text gets twice the threads, each with its memory


_LIGHT = _Cost(mb_per_minute=1000, memory=4)
_COSTS = {
    "concatenate": _Cost(100, 4),
    "preprocess": _Cost(5, 8),  # the user's code
    "clean": _Cost(5, 8, held_mb=math.inf),  # language identification; a few numbers a row
    "mask": _Cost(1000, 2, held_mb=math.inf),
    "count_words": _Cost(5, 10),  # spaCy
    "train_tokenizer": _Cost(5, 16, held_mb=1024, max_threads=8, one_thread_mb=4),
    "tokenize": _Cost(5, 10),
    "filter": _Cost(1000, 3, held_mb=math.inf),
    "sort": _Cost(10_000, 1, held_mb=2048, max_threads=16),
    "publish": _Cost(2000, 1, held_mb=16_384, max_threads=64),
}


def threads(job: Job) -> int:
    cost = _COSTS.get(job.rule, _LIGHT)
    return min(cost.max_threads, 1 + int(math.sqrt(job.size / _MB / cost.one_thread_mb)))


def mem_mb(job: Job, attempt: int) -> int:
    """Doubled on each retry."""
    cost = _COSTS.get(job.rule, _LIGHT)
    return int(500 + cost.memory * min(job.size / _MB, cost.held_mb)) << (attempt - 1)


def runtime(job: Job, attempt: int) -> int:
    """In minutes, doubled on each retry."""
    return (5 + int(job.size / _MB / _COSTS.get(job.rule, _LIGHT).mb_per_minute)) << (attempt - 1)
