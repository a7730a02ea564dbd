"""Count each piece in the kept rows of some shards of train."""

from pathlib import Path

import numpy as np

from corpusmill.arrays import to_ragged
from corpusmill.stages.shards import read_table, times_in_train, write_arrays
from corpusmill.stages.tasks import CountTokens
from loaders.rows import Array

_STEP = 2**18  # np.bincount widens its input to int64; this much of it stays in the cache


def run(task: CountTokens, output: Path, threads: int) -> None:
    write_arrays(output, {"counts": count(task)})


def count(task: CountTokens) -> Array:
    """int64 [the largest piece id + 1]."""
    total = np.zeros(0, np.int64)
    for shard in task.shards:
        times, start = times_in_train(shard.kept), 0
        for block in read_table(shard.file)["ids"].chunks:
            own, start = times[start : start + len(block)], start + len(block)
            for weight in np.flatnonzero(np.bincount(own)[1:]) + 1:
                rows = own == weight
                ids = to_ragged(block if rows.all() else block.filter(rows)).values
                for at in range(0, len(ids), _STEP):
                    total = add(total, weight * np.bincount(ids[at : at + _STEP]))
    return total


def add(total: Array, counts: Array) -> Array:
    """The sum of counts of any two lengths. It may reuse `total`."""
    if len(total) < len(counts):
        total = np.pad(total, (0, len(counts) - len(total)))
    total[: len(counts)] += counts
    return total
