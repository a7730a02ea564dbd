"""Holding out single rows: those with the smallest content hashes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from corpusmill.keys import Output
from corpusmill.rules.base import JudgingPlan
from corpusmill.rules.held_out.moving import (
    READ,
    ContentHashes,
    HeldOutRows,
    HoldoutQuota,
    TrainRows,
)
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.reduction import Branches, reduced
from corpusmill.shards.task import Task
from corpusmill.shards.verdicts import VERDICTS
from loaders.format.columns import Array


def plan_rows(
    plan: JudgingPlan, train: Sequence[DatasetShard], quotas: tuple[HoldoutQuota, ...]
) -> str:
    """Return the output that has the `HeldOutRows`."""

    def choose(branches: Branches[DatasetShard]) -> str:
        task = HoldOutTask(
            shards=tuple(TrainRows.of(plan, shard) for shard in branches.items),
            candidates=branches.outputs,
            is_root=branches.is_root,
            quotas=quotas,
        )
        return plan.add(task, sum(shard.size for shard in branches.items))

    return reduced(train, lambda shard: shard.name, choose)


class HoldOutTask(Task):
    """The root of the tree chooses the rows, and the others find the candidates of some shards."""

    shards: tuple[TrainRows, ...]
    candidates: tuple[Output, ...]
    is_root: bool
    quotas: tuple[HoldoutQuota, ...]

    rule = "fit"

    def run(self, output: Path, threads: int) -> None:
        enough, parts = sum(quota.rows for quota in self.quotas), list[HeldOutRows]()
        for part in self._parts(enough):
            parts = [_smallest([*parts, part], enough)]
        (self._chosen(parts[0]) if self.is_root else parts[0]).write(output)

    def _parts(self, enough: int) -> Iterator[HeldOutRows]:
        """Yield candidates in the order of the shards."""
        yield from map(HeldOutRows.read, self.candidates)
        for shard in self.shards:
            hashes = ContentHashes.column.read(shard.clean)[:, READ]
            rows = np.flatnonzero(VERDICTS.read(shard.verdicts).stays)
            yield shard.held_out(rows[np.unique(hashes[rows], return_index=True)[1][:enough]])

    def _chosen(self, candidates: HeldOutRows) -> HeldOutRows:
        hashes, destinations = candidates.contents[:, READ], candidates.destination.copy()
        taken: dict[tuple[str, ...], Array] = {}  # by pair
        for quota in self.quotas:
            # An earlier split keeps its rows in any direction.
            earlier = hashes[(destinations > 0) & (destinations < quota.destination)]
            of_pair = taken.get(quota.langs, hashes[:0])
            is_free = ~np.isin(hashes, np.concatenate([earlier, of_pair]))
            free = np.flatnonzero(is_free & np.isin(candidates.group, quota.groups))
            free = free[np.unique(hashes[free], return_index=True)[1][: quota.rows]]
            if len(free) < quota.rows:
                raise quota.refusal(f"{len(free):,} distinct ones left")
            destinations[free], taken[quota.langs] = quota.destination, np.r_[of_pair, hashes[free]]
        return replace(candidates, destination=destinations)[destinations > 0]


def _smallest(parts: list[HeldOutRows], enough: int) -> HeldOutRows:
    """Keep enough of each group's smallest distinct hashes, ascending, where each first stands."""
    both, kept = HeldOutRows.joined(parts), [np.empty(0, np.int64)]
    for group in np.unique(both.group):
        rows = np.flatnonzero(both.group == group)
        kept.append(rows[np.unique(both.contents[rows, READ], return_index=True)[1][:enough]])
    return both[np.concatenate(kept)]
