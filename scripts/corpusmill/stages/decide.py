"""Carry out the rules' decisions on one shard of train. Every link becomes a verdict here."""

import math
from pathlib import Path

from corpusmill.keys import AnyOf, Output
from corpusmill.models import Model
from corpusmill.rules.base import Decision
from corpusmill.shards.links import Matches
from corpusmill.shards.numbering import NAMED_MATCHES, NumberLinesTask, ShardStarts
from corpusmill.shards.task import Cost, Task
from corpusmill.shards.verdicts import OpenShard


class MatchNaming(Model):
    """How a shard's last task finds the file and line of a matched row."""

    shard: int
    # One of these is given. For a few shards, the task is not worth a job, and is done on the spot.
    starts: Output | None = None
    task: NumberLinesTask | None = None

    def read(self) -> ShardStarts:
        return self.task.starts() if self.task else ShardStarts.read(self.starts or "")


class DecideTask(Task):
    clean: Output
    latest: Output  # of clean, or of an earlier task of this stage
    decisions: tuple[AnyOf[Decision], ...]
    naming: MatchNaming | None

    rule = "decide"
    cost = Cost(1000, 3, held_mb=math.inf, shards=32)

    def run(self, output: Path, threads: int) -> None:
        shard = OpenShard.read(self.clean, self.latest)
        for decision in self.decisions:
            decision.decide(shard)
        if self.naming:
            shard.put(NAMED_MATCHES, self.naming.read().named(shard.matches, self.naming.shard))
            shard.matches = Matches.joined()  # ids change with the shards, and later keys need not
        shard.write(output)
