"""The tasks that count a dataset's rows, and that write its segments."""

from collections.abc import Sequence
from pathlib import Path

from corpusmill.config.recipe import Recipe
from corpusmill.planning.collect import Graph
from corpusmill.shards.filtered import ShardRows
from corpusmill.shards.reduction import Branches, reduced
from corpusmill.shards.segments import Segmenting
from corpusmill.shards.table import PlannedShard, rows_by_split
from corpusmill.shards.task import JobSetup
from corpusmill.stages.cut import CutTask
from corpusmill.stages.publish import PooledShard
from corpusmill.stages.segment import SegmentTask
from corpusmill.stages.sort import SortTask

_MEMORY_PER_BYTE = 8  # of a segment's text, while its arrays are put together


def plan_segments(
    graph: Graph, segmenting: Segmenting, shards: Sequence[PlannedShard], store: Path
) -> tuple[PooledShard, ...]:
    """Add the tasks that write the segments of a dataset that is larger than one of them."""
    cuts = graph.add(CutTask(segmenting=segmenting, shards=tuple(shards)), 0)
    setup, written = JobSetup(_MEMORY_PER_BYTE * segmenting.segment_bytes // 2**20), []
    for number, shard in enumerate(shards):
        task = SegmentTask(store=str(store), cuts=cuts, shard=number)
        output = graph.add(task, graph.tasks[shard.files.filtered].size, setup=setup)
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

    def add(branches: Branches[tuple[str, ShardRows]]) -> str:
        task = SortTask(
            name=f"datasets.{recipe.name}",
            shards=branches.items,
            merged=branches.outputs,
            is_root=branches.is_root,
        )
        return graph.add(task, sum(graph.tasks[rows.filtered].size for _, rows in branches.items))

    every = [(split, rows) for split, found in rows_by_split(shards).items() for rows in found]
    return reduced(every, lambda item: item[1].filtered, add)
