"""Choose where segments start, from each shard's few candidates. It reads no row."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from pathlib import Path

from corpusmill.config.datasets import KeepText
from corpusmill.keys import Output
from corpusmill.shards.cuts import CutCandidates
from corpusmill.shards.segments import Assignment
from corpusmill.shards.table import PlannedShard, TableLayout, with_lines
from corpusmill.shards.task import Task
from corpusmill.shards.tokenizer import TokenizerFile
from corpusmill.shards.verdicts import CleanedShard
from loaders.format.manifest import Group
from loaders.format.schema import Schema


class CutTask(Task):
    row_schema: Schema
    groups: tuple[Group, ...]
    shards: tuple[PlannedShard, ...]
    dictionaries: tuple[Output, ...]  # by side
    keep_text: KeepText
    with_matches: bool
    segment_bytes: int

    read_in_part = frozenset({"shards"})


def run(task: CutTask, output: Path, threads: int) -> None:
    dictionaries, assignments = list(map(TokenizerFile.read, task.dictionaries)), list[Assignment]()
    for (group, splits), shards in groupby(task.shards, lambda shard: (shard.group, shard.splits)):
        layouts = tuple(
            TableLayout.of(
                task.row_schema,
                task.groups[group],
                dictionaries,
                split,
                task.keep_text,
                task.with_matches,
            )
            for split in splits
        )
        assignments += _assignments(list(shards), layouts, task.segment_bytes)
    Assignment.write_all(output, assignments)


def _assignments(
    shards: Sequence[PlannedShard], layouts: tuple[TableLayout, ...], segment_bytes: int
) -> Iterator[Assignment]:
    """One for each shard of a group's split."""
    candidates = [CleanedShard.read(shard.clean).cut_candidates for shard in shards]
    cuts = CutCandidates.joined(candidates).cuts(segment_bytes)
    edges, files = [0, *accumulate(own.size for own in candidates)], list(with_lines(shards))
    for number, shard in enumerate(files):
        first, last = (bisect_left(cuts, edge) for edge in edges[number : number + 2])
        end = bisect_left(edges, cuts[last]) if first < last else number
        own = (
            x.model_copy(update={"first_file": x.first_file - shard.first_file})
            for x in files[number:end]
        )
        within = tuple(cut - edges[number] for cut in cuts[first : last + 1] if first < last)
        yield Assignment(layouts=layouts, shards=tuple(own), cuts=within)
