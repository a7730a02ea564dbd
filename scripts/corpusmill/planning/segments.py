"""The tasks that write a dataset's rows: in one piece for each split, or in segments."""

from collections.abc import Sequence
from pathlib import Path

from corpusmill.config.recipe import Recipe
from corpusmill.planning.collect import Graph
from corpusmill.planning.packing import FAN_IN, narrowed_down, runs
from corpusmill.planning.plan import Setup
from corpusmill.shards.filtered import ShardRows
from corpusmill.shards.table import PlannedShard, rows_by_split
from corpusmill.stages.cut import CutTask
from corpusmill.stages.merge_classes import MergeClassesTask
from corpusmill.stages.publish import FlatRows, SegmentedRowFiles, ShardSegments
from corpusmill.stages.segment import SegmentTask
from corpusmill.stages.sort import SortTask
from loaders.format.manifest import Group

_MEMORY_PER_BYTE = 8  # of a segment's text, while its arrays are put together


def plan_flat(graph: Graph, recipe: Recipe, shards: Sequence[PlannedShard], size: int) -> FlatRows:
    sort = SortTask(name=f"datasets.{recipe.name}", splits=rows_by_split(shards))
    order = graph.add("sort", sort, size)
    return FlatRows(shards=tuple(shards), order=order)


def plan_segments(
    graph: Graph,
    recipe: Recipe,
    groups: Sequence[Group],
    shards: Sequence[PlannedShard],
    dictionaries: Sequence[str],
    store: Path,
    with_matches: bool,
) -> SegmentedRowFiles:
    cut = CutTask(
        row_schema=recipe.row_schema,
        groups=tuple(groups),
        shards=tuple(shards),
        dictionaries=tuple(dictionaries),
        keep_text=recipe.dataset.keep_text,
        with_matches=with_matches,
        segment_bytes=recipe.dataset.segment_bytes,
    )
    cuts, written = graph.add("cut", cut, 0), []
    setup = Setup(_MEMORY_PER_BYTE * cut.segment_bytes // 2**20)
    for number, shard in enumerate(shards):
        task = SegmentTask(store=str(store), cuts=cuts, shard=number)
        output = graph.add("segment", task, graph.tasks[shard.files.filtered].size, setup=setup)
        written.append(
            ShardSegments(
                written=output,
                group=shard.group,
                splits=shard.splits,
                first_file=shard.files.first_file,
            )
        )
    return SegmentedRowFiles(shards=tuple(written), totals=_totals(graph, recipe, shards))


def _totals(graph: Graph, recipe: Recipe, shards: Sequence[PlannedShard]) -> str:
    def merge(own: Sequence[tuple[str, ShardRows]], merged: Sequence[str], is_last: bool) -> str:
        name = f"datasets.{recipe.name}"
        task = MergeClassesTask(name=name, shards=tuple(own), merged=tuple(merged), is_last=is_last)
        return graph.add("merge_classes", task, sum(graph.tasks[x.filtered].size for _, x in own))

    every = [(split, rows) for split, own in rows_by_split(shards).items() for rows in own]
    if len(every) <= FAN_IN:
        return merge(every, (), True)
    names = [rows.filtered for _, rows in every]
    merged = [merge(every[run], (), False) for run in runs(names, [1] * len(names), FAN_IN)]
    return merge((), narrowed_down(merged, lambda some: merge((), some, False)), True)
