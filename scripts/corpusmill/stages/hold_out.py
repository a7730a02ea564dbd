"""Choose the rows that leave train: for each pair, those with the smallest content hashes.

In a large corpus, earlier tasks of this stage each find the candidates of some shards.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from corpusmill.config.base import Model
from corpusmill.keys import Output
from corpusmill.shards.chosen import HeldOutRows, addresses
from corpusmill.shards.task import Task
from corpusmill.shards.verdicts import HashedRows, RowHashes, VerdictFiles
from loaders.errors import InputError


class TrainRows(Model):
    number: int  # its position among the train shards
    pair: int
    verdicts: VerdictFiles


class HoldOutTask(Task):
    shards: tuple[TrainRows, ...]
    candidates: tuple[Output, ...]
    is_last: bool
    pairs: tuple[tuple[str, ...], ...]
    rows: tuple[tuple[str, int], ...]  # split and rows per pair


def run(task: HoldOutTask, output: Path, threads: int) -> None:
    enough, parts = sum(rows for _, rows in task.rows) * len(task.pairs), list[HeldOutRows]()
    for part in _parts(task, enough):
        parts = [_smallest([*parts, part], enough)]
    (_chosen(task, parts[0]) if task.is_last else parts[0]).write(output)


def _parts(task: HoldOutTask, enough: int) -> Iterator[HeldOutRows]:
    """In the order of the shards."""
    yield from map(HeldOutRows.read, task.candidates)
    for shard in task.shards:
        hashes = HashedRows.read(shard.verdicts.clean).hashes
        rows = np.flatnonzero(shard.verdicts.read().stays)
        rows = rows[np.unique(hashes.contents[0][rows], return_index=True)[1][:enough]]
        pair, destination = np.full(len(rows), shard.pair), np.zeros(len(rows), np.uint8)
        yield HeldOutRows(hashes[rows], addresses(shard.number, rows), pair, destination)


def _smallest(parts: list[HeldOutRows], enough: int) -> HeldOutRows:
    """For each pair: enough of its smallest distinct hashes, ascending, where each first stands."""
    columns = zip(*((x.addresses, x.pair, x.destination) for x in parts), strict=True)
    both = HeldOutRows(RowHashes.joined([x.hashes for x in parts]), *map(np.concatenate, columns))
    kept = [np.empty(0, np.int64)]
    for pair in np.unique(both.pair):
        rows = np.flatnonzero(both.pair == pair)
        kept.append(rows[np.unique(both.hashes.contents[0][rows], return_index=True)[1][:enough]])
    return both[np.concatenate(kept)]


def _chosen(task: HoldOutTask, candidates: HeldOutRows) -> HeldOutRows:
    hashes, destinations = candidates.hashes.contents[0], candidates.destination.copy()
    for destination, (split, rows) in enumerate(task.rows, 1):
        is_free = ~np.isin(
            hashes, hashes[destinations > 0]
        )  # of an earlier split, in any direction
        for pair, langs in enumerate(task.pairs):
            free = np.flatnonzero(is_free & (candidates.pair == pair))[:rows]
            if len(free) < rows:
                raise InputError(
                    f"holdout.{split} asks for {rows:,} rows of {'-'.join(langs)}, but train has "
                    f"only {len(free):,} distinct ones left. Lower it."
                )
            destinations[free] = destination
    return replace(candidates, destination=destinations)[destinations > 0]
