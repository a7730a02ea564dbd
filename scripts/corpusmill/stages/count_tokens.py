"""Count each piece in the kept rows of some shards of train."""

from pathlib import Path

from corpusmill.config.base import Model
from corpusmill.shards.counts import PieceCounts, TrainIds


class CountTokensTask(Model):
    shards: tuple[TrainIds, ...]


def run(task: CountTokensTask, output: Path, threads: int) -> None:
    PieceCounts.of(task.shards).write(output)
