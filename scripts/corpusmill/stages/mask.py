"""Apply the rules that look across shards to one shard of train."""

from pathlib import Path

import numpy as np

from corpusmill.arrays import positions_in
from corpusmill.keys import Output
from corpusmill.shards.chosen import Duplicates, HeldOutRows
from corpusmill.shards.near import Links
from corpusmill.shards.places import Matches, NamedMatches, ShardStarts
from corpusmill.shards.task import Task
from corpusmill.shards.verdicts import CleanedShard, JudgedShard, MaskedShard


class MaskTask(Task):
    clean: Output
    shard: int  # its position among the train shards
    duplicates: tuple[Output, ...]
    held_out: Output | None
    # For the rules that name the row which a dropped one matches.
    number: int = 0  # its position among all shards
    starts: Output | None = None
    clusters: Output | None = None
    overlaps: tuple[Output, ...] = ()

    read_in_part = frozenset({"duplicates", "clusters"})


def run(task: MaskTask, output: Path, threads: int) -> None:
    shard, named = CleanedShard.read(task.clean), list[NamedMatches]()
    verdicts, destination = shard.verdicts.copy(), shard.destination.copy()

    def drop(reason: str, matches: Matches) -> None:
        assert task.starts
        chosen = (verdicts.kept & (destination == 0))[matches.rows]
        named.append(ShardStarts.read(task.starts).named(matches, chosen))
        verdicts.drop(reason, named[-1].rows)

    for file in task.duplicates:
        for rows in Duplicates.read(file).rows_of(task.shard):
            verdicts.drop("duplicate", rows)
    for matches in Links.read(task.clusters).matches(task.number) if task.clusters else ():
        drop("near_duplicate", matches)
    if task.held_out:
        held = HeldOutRows.read(task.held_out)
        rows, destinations = held.in_shard(task.shard)
        destination[rows] = destinations
        for hashes, held_hashes in zip(shard.contents, held.contents, strict=True):
            is_repeat = positions_in(np.sort(held_hashes), hashes) >= 0
            verdicts.drop("holdout_duplicate", is_repeat & (destination == 0))
    for file in task.overlaps:
        drop("eval_overlap", Matches.read(file))
    judged = JudgedShard(
        verdicts, destination, matches=NamedMatches.joined(named) if named else None
    )
    MaskedShard.of(judged, shard.text_bytes).write(output)
