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
from corpusmill.shards.verdicts import HashedRows, VerdictFiles
from loaders.errors import InputError
from loaders.format.columns import Array


class TrainRows(Model):
    number: int  # its position among the train shards
    group: int
    verdicts: VerdictFiles


class Demand(Model):
    """Rows that one split wants of one pair, from some groups."""

    split: str
    destination: int
    rows: int
    langs: tuple[str, ...]
    corpora: tuple[str, ...]  # if not all
    groups: tuple[int, ...]


class HoldOutTask(Task):
    shards: tuple[TrainRows, ...]
    candidates: tuple[Output, ...]
    is_last: bool
    demands: tuple[Demand, ...]


def run(task: HoldOutTask, output: Path, threads: int) -> None:
    enough, parts = sum(demand.rows for demand in task.demands), list[HeldOutRows]()
    for part in _parts(task, enough):
        parts = [_smallest([*parts, part], enough)]
    (_chosen(task, parts[0]) if task.is_last else parts[0]).write(output)


def _parts(task: HoldOutTask, enough: int) -> Iterator[HeldOutRows]:
    """In the order of the shards."""
    yield from map(HeldOutRows.read, task.candidates)
    for shard in task.shards:
        contents = HashedRows.read(shard.verdicts.clean).contents
        rows = np.flatnonzero(shard.verdicts.read().stays)
        rows = rows[np.unique(contents[0][rows], return_index=True)[1][:enough]]
        group, destination = np.full(len(rows), shard.group), np.zeros(len(rows), np.uint8)
        chosen = tuple(hashes[rows] for hashes in contents)
        yield HeldOutRows(chosen, addresses(shard.number, rows), group, destination)


def _smallest(parts: list[HeldOutRows], enough: int) -> HeldOutRows:
    """Of each group: enough of its smallest distinct hashes, ascending, where each first stands."""
    columns = zip(*((x.addresses, x.group, x.destination) for x in parts), strict=True)
    contents = tuple(map(np.concatenate, zip(*(x.contents for x in parts), strict=True)))
    both = HeldOutRows(contents, *map(np.concatenate, columns))
    kept = [np.empty(0, np.int64)]
    for group in np.unique(both.group):
        rows = np.flatnonzero(both.group == group)
        kept.append(rows[np.unique(both.contents[0][rows], return_index=True)[1][:enough]])
    return both[np.concatenate(kept)]


def _chosen(task: HoldOutTask, candidates: HeldOutRows) -> HeldOutRows:
    hashes, destinations = candidates.contents[0], candidates.destination.copy()
    taken: dict[tuple[str, ...], Array] = {}  # by pair
    for demand in task.demands:
        earlier = hashes[(destinations > 0) & (destinations < demand.destination)]  # any direction
        own = taken.get(demand.langs, hashes[:0])
        is_free = ~np.isin(hashes, np.concatenate([earlier, own]))
        free = np.flatnonzero(is_free & np.isin(candidates.group, demand.groups))
        free = free[np.unique(hashes[free], return_index=True)[1][: demand.rows]]
        if len(free) < demand.rows:
            where = f" in {', '.join(demand.corpora)}" * bool(demand.corpora)
            raise InputError(
                f"holdout.{demand.split} asks for {demand.rows:,} rows of {'-'.join(demand.langs)}"
                f"{where}, but train has only {len(free):,} distinct ones left. Lower it."
            )
        destinations[free], taken[demand.langs] = demand.destination, np.r_[own, hashes[free]]
    return replace(candidates, destination=destinations)[destinations > 0]
