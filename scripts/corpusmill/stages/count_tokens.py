"""Count each piece in the kept rows of some shards of train."""

from pathlib import Path

from corpusmill.keys import Output
from corpusmill.shards.counts import PieceCounts, TrainIds
from corpusmill.shards.task import Task


class CountTokensTask(Task):
    shards: tuple[TrainIds, ...]
    counted: tuple[Output, ...] = ()  # by earlier tasks of this stage

    rule = "count"
    is_reusable = True

    def run(self, output: Path, threads: int) -> None:
        sum(map(PieceCounts.read, self.counted), PieceCounts.of(self.shards)).write(output)
