"""The score `alignment` for each pair of a shard."""

from pathlib import Path

from corpusmill.keys import Output
from corpusmill.shards.pairs import PairShard
from corpusmill.shards.scores import write_scores
from corpusmill.shards.task import Task


class AlignTask(Task):
    pairs: PairShard
    model: Output


def run(task: AlignTask, output: Path, threads: int) -> None:
    from corpusmill.shards.alignment import LearntAlignment

    model = LearntAlignment.read(task.model).model
    write_scores(output, (model.score(*sides) for sides in task.pairs.blocks()))
