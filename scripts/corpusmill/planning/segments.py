"""The tasks that count a dataset's rows, and that write its segments."""

from collections.abc import Sequence
from pathlib import Path

from corpusmill.config.recipe import Recipe
from corpusmill.planning.collect import Graph
from corpusmill.planning.packing import FAN_IN, narrowed_down, runs
from corpusmill.planning.plan import JobSetup
from corpusmill.shards.filtered import ShardRows
from corpusmill.shards.segments import Segmenting
from corpusmill.shards.table import PlannedShard, rows_by_split
from corpusmill.stages.cut import CutTask
from corpusmill.stages.publish import PooledShard
from corpusmill.stages.segment import SegmentTask
from corpusmill.stages.sort import SortTask

_MEMORY_PER_BYTE = 8  # of a segment's text, while its arrays are put together


def plan_segments(
    graph: Graph, segmenting: Segmenting, shards: Sequence[PlannedShard], store: Path
) -> tuple[PooledShard, ...]:
    """Add the tasks that write the segments of a dataset that is larger than one of them."""
    cuts = graph.add("cut", CutTask(segmenting=segmenting, shards=tuple(shards)), 0)
    setup, written = JobSetup(_MEMORY_PER_BYTE * segmenting.segment_bytes // 2**20), []
    for number, shard in enumerate(shards):
        task = SegmentTask(store=str(store), cuts=cuts, shard=number)
        output = graph.add("segment", task, graph.tasks[shard.files.filtered].size, setup=setup)
        written.append(
            PooledShard(
                written=output,
                group=shard.group,
                splits=shard.splits,
                first_file=shard.files.first_file,
            )
        )
    return tuple(written)


def plan_totals(graph: Graph, recipe: Recipe, shards: Sequence[PlannedShard]) -> str:
    """Return the output that has each split's class table and accounts."""

    def merge(own: Sequence[tuple[str, ShardRows]], merged: Sequence[str], is_last: bool) -> str:
        name = f"datasets.{recipe.name}"
        task = SortTask(name=name, shards=tuple(own), merged=tuple(merged), is_last=is_last)
        return graph.add("sort", task, sum(graph.tasks[x.filtered].size for _, x in own))

    every = [(split, rows) for split, own in rows_by_split(shards).items() for rows in own]
    if len(every) <= FAN_IN:
        return merge(every, (), True)
    names = [rows.filtered for _, rows in every]
    merged = [merge(every[run], (), False) for run in runs(names, [1] * len(names), FAN_IN)]
    return merge((), narrowed_down(merged, lambda some: merge((), some, False)), True)
