"""Choose where segments start, from each shard's few candidates. It reads no row."""

from pathlib import Path

from corpusmill.shards.segments import Assignment, Segmenting
from corpusmill.shards.table import PlannedShard
from corpusmill.shards.task import Task


class CutTask(Task):
    segmenting: Segmenting
    shards: tuple[PlannedShard, ...]

    rule = "segment"
    read_in_part = frozenset({"shards"})

    def run(self, output: Path, threads: int) -> None:
        Assignment.write_all(output, list(self.segmenting.assignments(self.shards)))
