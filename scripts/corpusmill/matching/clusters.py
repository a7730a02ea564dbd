"""Link each row of some shards straight to the first row of its cluster.

A task sees the links that start in its own shards. Where they join rows of earlier shards, it links
those to each other, for the task of those shards, which runs after it. A second round goes from the
first shards to the last, and follows each link that ends in earlier shards to its end.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from corpusmill.cleaning.components import lowest_connected
from corpusmill.keys import PartlyRead
from corpusmill.shards.links import Links
from corpusmill.shards.planned import DatasetShard, TaskPlan
from corpusmill.shards.sorted_table import SortedTable
from corpusmill.shards.task import Cost, Task
from loaders.format.columns import Array

SHARDS_PER_TASK = 128
PASS_LINKS = 4_000_000  # wait in memory, beside one for each linked row


def plan_clusters(
    plan: TaskPlan, shards: Sequence[DatasetShard], links: Sequence[str]
) -> dict[DatasetShard, str]:
    """Return the file that links each shard's rows to the first rows of their clusters."""
    runs = [shards[at : at + SHARDS_PER_TASK] for at in range(0, len(shards), SHARDS_PER_TASK)]

    def connect(run: Sequence[DatasetShard], links: Sequence[str], finished: Sequence[str]) -> str:
        task = ConnectTask(
            first=run[0].number, last=run[-1].number, links=tuple(links), finished=tuple(finished)
        )
        return plan.add(task, sum(shard.size for shard in run))

    joined: list[str] = []
    for run in reversed(runs):
        joined.insert(0, connect(run, [*links, *joined], ()))
    finished = joined[:1]
    for run, run_links in zip(runs[1:], joined[1:], strict=True):
        finished.append(connect(run, [run_links], finished))
    return {shard: file for run, file in zip(runs, finished, strict=True) for shard in run}


class ConnectTask(Task):
    first: int  # of the shards
    last: int
    links: tuple[PartlyRead, ...]
    finished: tuple[PartlyRead, ...] = ()  # in the second round: of all earlier shards

    rule = "deduplicate"
    cost = Cost(1000, 1, held_mb=math.inf)

    def run(self, output: Path, threads: int) -> None:
        parts = [[np.empty(0, np.int64)] * 3]
        for file in self.links:
            for part in Links.read(file).of_shards(self.first, self.last):
                parts.append(part)
                if sum(len(held[0]) for held in parts[1:]) > max(PASS_LINKS, len(parts[0][0])):
                    parts = [_to_firsts(parts)]
        later, earlier, places = _to_firsts(parts)
        for table in (table for file in self.finished for table in Links.read(file).tables):
            rows, (_, further, their_places) = table.find(earlier)
            earlier[rows], places[rows] = further, their_places
        Links((SortedTable.of(later, earlier, places),)).write(output)


def _to_firsts(parts: list[list[Array]]) -> list[Array]:
    """Links that make the same clusters: one from each row but the first of each, to that first."""
    later, earlier, places = map(np.concatenate, zip(*parts, strict=True))
    rows, nodes = np.unique(np.concatenate([later, earlier]), return_inverse=True)
    lowest = lowest_connected(len(rows), nodes[: len(later)], nodes[len(later) :])
    by_node = np.zeros(len(rows), np.int64)
    by_node[nodes[len(later) :]] = places
    others = np.flatnonzero(lowest != np.arange(len(rows)))
    return [rows[others], rows[lowest[others]], by_node[lowest[others]]]
