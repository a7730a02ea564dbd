"""Choose the rows that leave train: for each pair, those with the smallest content hashes."""

from pathlib import Path

import numpy as np

from corpusmill.config.base import Model
from corpusmill.shards.chosen import ROW_BITS, HeldOutRows, addresses, within
from corpusmill.shards.verdicts import HashedRows, RowHashes, VerdictFiles
from loaders.errors import InputError
from loaders.format.columns import Array


class HoldOutTask(Model):
    shards: tuple[VerdictFiles, ...]
    langs: tuple[tuple[str, ...], ...]  # by shard
    rows: tuple[tuple[str, int], ...]  # split and rows per pair


def run(task: HoldOutTask, output: Path, threads: int) -> None:
    candidates = _candidates(task)
    held, destinations = [], []
    taken = np.empty(0, np.uint64)  # by an earlier split, in any direction
    for destination, (split, rows) in enumerate(task.rows, 1):
        chosen = []
        for langs, (hashes, found_at) in candidates.items():
            free = np.flatnonzero(~np.isin(hashes, taken))[:rows]
            if len(free) < rows:
                raise InputError(
                    f"holdout.{split} asks for {rows:,} rows of {'-'.join(langs)}, but train has "
                    f"only {len(free):,} distinct ones left. Lower it."
                )
            chosen.append(hashes[free])
            held.append(found_at[free])
            destinations.append(np.full(rows, destination, np.uint8))
        taken = np.concatenate([taken, *chosen])
    order = np.argsort(np.concatenate(held))
    ascending = np.concatenate(held)[order]
    own = [
        HashedRows.read(task.shards[shard].clean).hashes[within(ascending, shard)[1]]
        for shard in np.unique(ascending >> ROW_BITS).tolist()
    ]
    HeldOutRows(RowHashes.joined(own), ascending, np.concatenate(destinations)[order]).write(output)


def _candidates(task: HoldOutTask) -> dict[tuple[str, ...], tuple[Array, Array]]:
    """By pair: enough of its smallest distinct hashes, ascending, and where each first stands."""
    enough = sum(rows for _, rows in task.rows) * len(set(task.langs))
    best = dict.fromkeys(task.langs, (np.empty(0, np.uint64), np.empty(0, np.int64)))
    for shard, langs in enumerate(task.langs):
        hashes, found_at = best[langs]
        new, _ = HashedRows.read(task.shards[shard].clean).hashes.contents
        rows = np.flatnonzero(new < hashes[-1]) if len(hashes) == enough else np.arange(len(new))
        rows = rows[task.shards[shard].read().stays[rows]]
        hashes, first = np.unique(np.concatenate([hashes, new[rows]]), return_index=True)
        found_at = np.concatenate([found_at, addresses(shard, rows)])[first]
        best[langs] = hashes[:enough], found_at[:enough]
    return best
