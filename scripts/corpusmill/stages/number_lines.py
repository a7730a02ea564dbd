"""The file and the line at which each shard starts, so that one shard can name another's rows."""

from pathlib import Path

import numpy as np

from corpusmill.config.base import Model
from corpusmill.keys import Output
from corpusmill.shards.places import ShardStarts
from corpusmill.shards.task import Task
from corpusmill.shards.verdicts import lines_before


class NumberedShard(Model):
    clean: Output
    source: int
    first_file: int
    continues: bool  # its lines count from the end of the shard before it


class NumberLinesTask(Task):
    shards: tuple[NumberedShard, ...]

    read_in_part = frozenset({"shards"})


def run(task: NumberLinesTask, output: Path, threads: int) -> None:
    ShardStarts(
        np.array([shard.source for shard in task.shards]),
        np.array([shard.first_file for shard in task.shards]),
        np.array(list(lines_before((shard.clean, shard.continues) for shard in task.shards))),
    ).write(output)
