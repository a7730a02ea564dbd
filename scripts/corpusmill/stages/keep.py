"""Judge a shard's rows by their fields and scores. Its output takes the place of `clean`'s."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from corpusmill.cleaning.duplicates import RowKeys
from corpusmill.cleaning.keep import failing
from corpusmill.config.base import Model
from corpusmill.config.keep import Condition
from corpusmill.keys import Output
from corpusmill.shards.ranks import RankedRows, TopCounts
from corpusmill.shards.scores import FieldValues
from corpusmill.shards.sorted_table import SortedTable
from corpusmill.shards.task import Task
from corpusmill.shards.verdicts import CleanedShard, MaskedShard


class TopRows(Model):
    ranked: Output
    counts: Output
    shard: int  # its position in `counts`


class JudgedField(Model):
    values: FieldValues
    condition: Condition
    top: TopRows | None


class KeepTask(Task):
    clean: Output
    fields: tuple[JudgedField, ...]


def run(task: KeepTask, output: Path, threads: int) -> None:
    shard = CleanedShard.read(task.clean)
    verdicts, keys = shard.verdicts.copy(), shard.keys
    for field in task.fields:
        fails = failing(field.condition, field.values.read())
        if top := field.top:
            count, is_below = TopCounts.read(top.counts).counts[top.shard], np.ones_like(fails)
            is_below[RankedRows.read(top.ranked).table.columns[2][:count]] = False
            fails |= is_below
        verdicts.drop(field.values.name, fails)
    if keys is not None:  # `clean` has left the repeats in, as the first of them may fail here
        every = RowKeys(*keys.columns)
        originals, repeats = every[verdicts.kept[every.rows]].originals_and_repeats()
        keys = SortedTable.of(originals.high, originals.low, originals.rows)
        verdicts.drop("duplicate", repeats)
    masked = MaskedShard.of(replace(shard, verdicts=verdicts), shard.text_bytes)
    replace(shard, **vars(masked), keys=keys).write(output)
