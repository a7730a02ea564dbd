"""Sort a shard's rows by a field or a score, and equal ones by a hash of their text."""

from pathlib import Path

import numpy as np

from corpusmill.arrays import text_hashes, to_numpy
from corpusmill.cleaning.keep import rank_keys
from corpusmill.shards.ranks import RankedRows
from corpusmill.shards.scores import FieldValues
from corpusmill.shards.sorted_table import SortedTable
from corpusmill.shards.task import Task


class RankTask(Task):
    values: FieldValues


def run(task: RankTask, output: Path, threads: int) -> None:
    values, text = task.values.read(), task.values.text
    is_row, hashes = ~text.padding(), np.zeros(len(values), np.uint64)
    for block, columns in text.blocks():
        # A sum, so that both directions of a pair keep the same rows.
        hashes[block] = np.sum([text_hashes(column)[:, 0] for column in columns], 0, np.uint64)
    keys = rank_keys(values)
    rows = np.flatnonzero(is_row & ~to_numpy(values.is_null(nan_is_null=True)))
    rows = rows[np.lexsort((hashes[rows], keys[rows]))]
    RankedRows(SortedTable.of(keys[rows], hashes[rows], rows), int(is_row.sum())).write(output)
