"""Count each piece in the kept rows of some shards of train."""

from pathlib import Path

from corpusmill.keys import Output
from corpusmill.shards.counts import PieceCounts, TrainIds
from corpusmill.shards.task import Task


class CountTokensTask(Task):
    shards: tuple[TrainIds, ...]
    counted: tuple[Output, ...] = ()  # by earlier tasks of this stage

    is_reusable = True


def run(task: CountTokensTask, output: Path, threads: int) -> None:
    sum(map(PieceCounts.read, task.counted), PieceCounts.of(task.shards)).write(output)
