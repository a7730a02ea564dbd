"""Merge the shards' classes into each split's class table and order, by counting sort.

The output is those .npy files end to end, split by split in the order of their names.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

import numpy as np

from corpusmill.stages.accounts import account, total
from corpusmill.stages.npy import write_header
from corpusmill.stages.shards import read_arrays
from corpusmill.stages.tasks import Share, Sort
from loaders.errors import InputError
from loaders.rows import Array, narrowest


def run(task: Sort, output: Path, threads: int) -> None:
    with output.open("w+b") as file:
        for split, shares in sorted(task.splits.items()):
            accounts = [account(share) for share in shares]
            whole = total(accounts)
            if not whole.kept:
                dropped = ", ".join(f"{rows:,} for {why}" for why, rows in whole.dropped.items())
                cure = f"Dropped: {dropped}. Relax that rule." if dropped else "Check its files."
                raise InputError(
                    f"{task.name}: the split {split!r} ends up empty ({whole.read:,} rows read). "
                    f"{cure}"
                )
            _write(file, shares, [a.kept for a in accounts], len(whole.tokens), threads)


def _classes(share: Share, columns: int) -> tuple[Array, Array]:
    """A share's class keys, as bytes that sort as (group, lengths) does, and their sizes."""
    table = read_arrays(share.filtered)[f"classes.{share.destination}"].reshape(-1, columns + 2)
    keys = (table[:, :-1] + [share.group, *[1] * columns]).astype(">u8")
    return keys.view(f"S{8 * (columns + 1)}").ravel(), table[:, -1].copy()


def _write(
    file: BinaryIO, shares: Sequence[Share], rows: list[int], columns: int, threads: int
) -> None:
    keys, sizes = _classes(shares[0], columns)
    for share in shares[1:]:
        new_keys, new_sizes = _classes(share, columns)
        keys, inverse = np.unique(np.concatenate([keys, new_keys]), return_inverse=True)
        sizes = np.bincount(inverse, np.concatenate([sizes, new_sizes])).astype(np.int64)
    table = keys.view(">u8").reshape(len(keys), -1).astype(np.int64) - [0, *[1] * columns]
    np.save(file, np.column_stack([table, sizes]))
    dtype = narrowest(sum(rows) - 1)
    start, size = write_header(file, dtype, sum(rows)), sum(rows) * dtype.itemsize
    os.posix_fallocate(file.fileno(), start, size)  # a full disk is an error, not a bus error

    def scatter(share: Share, first_row: int, starts: Array, counts: Array) -> None:
        local = read_arrays(share.filtered)[f"order.{share.destination}"]
        slots = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(len(local))
        # Mapped anew for each share, so that memory does not grow with the corpus.
        order = np.memmap(file.name, dtype, "r+", start, sum(rows))
        order[slots] = local.astype(np.int64) + first_row

    free = np.cumsum(sizes) - sizes  # by class: the next slot of the order
    with ThreadPoolExecutor(threads) as pool:
        jobs = []
        for share, first_row in zip(shares, np.cumsum([0, *rows]).tolist(), strict=False):
            own, counts = _classes(share, columns)
            at = keys.searchsorted(own)
            jobs.append(pool.submit(scatter, share, first_row, free[at], counts))
            free[at] += counts
            if len(jobs) > 2 * threads:
                jobs.pop(0).result()
        for job in jobs:
            job.result()
    file.seek(start + size)
