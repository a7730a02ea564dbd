"""Apply the rules that look across shards to one shard of train."""

from pathlib import Path

import numpy as np

from corpusmill.keys import Output
from corpusmill.shards.chosen import Duplicates, HeldOutRows
from corpusmill.shards.overlap import among, overlapping
from corpusmill.shards.task import Task
from corpusmill.shards.verdicts import CleanedShard, JudgedShard, MaskedShard


class MaskTask(Task):
    clean: Output
    shard: int  # its position among the train shards
    duplicates: tuple[Output, ...]
    evaluation: tuple[Output, ...]  # rows that share a sentence with these are dropped
    held_out: Output | None

    read_in_part = frozenset({"duplicates"})


def run(task: MaskTask, output: Path, threads: int) -> None:
    shard = CleanedShard.read(task.clean)
    verdicts, destination = shard.verdicts.copy(), shard.destination.copy()
    for file in task.duplicates:
        for rows in Duplicates.read(file).rows_of(task.shard):
            verdicts.drop("duplicate", rows)
    if task.held_out:
        held = HeldOutRows.read(task.held_out)
        rows, destinations = held.in_shard(task.shard)
        destination[rows] = destinations
        for own, theirs in zip(shard.hashes.contents, held.hashes.contents, strict=True):
            verdicts.drop("holdout_duplicate", among(own, np.sort(theirs)) & (destination == 0))
    verdicts.drop("eval_overlap", overlapping(shard, task.evaluation) & (destination == 0))
    MaskedShard.of(JudgedShard(verdicts, destination), shard.text_bytes).write(output)
