"""Merge the shards' classes into each split's class table and order, by counting sort.

The output is those .npy files end to end, split by split in the order of their names.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

import numpy as np

from corpusmill.keys import Unkeyed
from corpusmill.shards.filtered import ShardRows, check_not_empty
from corpusmill.shards.task import Task
from corpusmill.store.npy import write_header
from loaders.format.columns import Array, narrowest


class SortTask(Task):
    name: Unkeyed[str]
    splits: dict[str, tuple[ShardRows, ...]]


def run(task: SortTask, output: Path, threads: int) -> None:
    with output.open("w+b") as file:
        for split, shards in sorted(task.splits.items()):
            accounts = [shard.account() for shard in shards]
            check_not_empty(task.name, split, accounts)
            _write(file, shards, [a.kept for a in accounts], len(accounts[0].tokens), threads)


def _classes(shard: ShardRows, sides: int) -> tuple[Array, Array]:
    """A shard's class keys, as bytes that sort as (group, lengths) does, and their sizes."""
    table = shard.kept().classes
    keys = (table[:, :-1] + [shard.group, *[1] * sides]).astype(">u8")
    return keys.view(f"S{8 * (sides + 1)}").ravel(), table[:, -1].copy()


def _write(
    file: BinaryIO, shards: Sequence[ShardRows], rows: list[int], sides: int, threads: int
) -> None:
    keys, sizes = _classes(shards[0], sides)
    for shard in shards[1:]:
        new_keys, new_sizes = _classes(shard, sides)
        keys, inverse = np.unique(np.concatenate([keys, new_keys]), return_inverse=True)
        sizes = np.bincount(inverse, np.concatenate([sizes, new_sizes])).astype(np.int64)
    table = keys.view(">u8").reshape(len(keys), -1).astype(np.int64) - [0, *[1] * sides]
    np.save(file, np.column_stack([table, sizes]))
    dtype = narrowest(sum(rows) - 1)
    start, size = write_header(file, dtype, sum(rows)), sum(rows) * dtype.itemsize
    os.posix_fallocate(file.fileno(), start, size)  # a full disk is an error, not a bus error

    def scatter(shard: ShardRows, first_row: int, starts: Array, counts: Array) -> None:
        local = shard.kept().order
        slots = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(len(local))
        # Mapped anew for each shard, so that memory does not grow with the corpus.
        order = np.memmap(file.name, dtype, "r+", start, sum(rows))
        order[slots] = local.astype(np.int64) + first_row

    free = np.cumsum(sizes) - sizes  # by class: the next slot of the order
    with ThreadPoolExecutor(threads) as pool:
        jobs = []
        for shard, first_row in zip(shards, np.cumsum([0, *rows]).tolist(), strict=False):
            own, counts = _classes(shard, sides)
            at = keys.searchsorted(own)
            jobs.append(pool.submit(scatter, shard, first_row, free[at], counts))
            free[at] += counts
            if len(jobs) > 2 * threads:
                jobs.pop(0).result()
        for job in jobs:
            job.result()
    file.seek(start + size)
