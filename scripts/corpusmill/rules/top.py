"""The condition `top` of `clean.keep`: the best share of a group's rows, found in flat memory."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa

from corpusmill.arrays import text_hashes, to_numpy
from corpusmill.keys import Output
from corpusmill.models import Model
from corpusmill.rules.base import JudgingPlan
from corpusmill.shards.arrow import ArrayFile
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.scores import FieldValues
from corpusmill.shards.sorted_table import SortedTable
from corpusmill.shards.task import Cost, Task
from loaders.format.columns import Array

_SIGN = np.uint64(2**63)
_DIGIT_BITS = 4  # of a key, found in each round over the shards


@dataclass(frozen=True)
class RankedRows(ArrayFile):
    table: SortedTable  # of the rows that have a value: its key, the content's hash, and the row
    rows: int  # with those that have none


@dataclass(frozen=True)
class TopCounts(ArrayFile):
    counts: Array  # int64, by shard: how many of its best rows stay


class TopRows(Model):
    """Where to find the rows of one shard that are among the best."""

    ranked: Output
    counts: Output
    shard: int  # its position in `counts`

    def rows(self) -> Array:
        count = TopCounts.read(self.counts).counts[self.shard]
        return RankedRows.read(self.ranked).table.columns[2][:count]


def plan_top(
    plan: JudgingPlan, values: Mapping[DatasetShard, FieldValues], share: float
) -> dict[DatasetShard, TopRows]:
    """`values` are those of one group's shards of train."""
    ranked = {shard: plan.add(RankTask(values=values[shard]), shard.size) for shard in values}
    threshold = ThresholdTask(shards=tuple(ranked.values()), share=share)
    counts = plan.add(threshold, sum(shard.size for shard in values) // 100)
    return {
        shard: TopRows(ranked=ranked[shard], counts=counts, shard=position)
        for position, shard in enumerate(values)
    }


class RankTask(Task):
    """It sorts a shard's rows by their values, and equal ones by a hash of their text."""

    values: FieldValues

    rule = "annotate"
    cost = Cost(200, 3, held_mb=math.inf, shards=32)

    def run(self, output: Path, threads: int) -> None:
        values, text = self.values.read(), self.values.text
        is_row, hashes = ~text.padding(), np.zeros(len(values), np.uint64)
        for block, columns in text.blocks():
            # A sum, so that both directions of a pair keep the same rows.
            hashes[block] = np.sum([text_hashes(column)[:, 0] for column in columns], 0, np.uint64)
        keys = _rank_keys(values)
        rows = np.flatnonzero(is_row & ~to_numpy(values.is_null(nan_is_null=True)))
        rows = rows[np.lexsort((hashes[rows], keys[rows]))]
        RankedRows(SortedTable.of(keys[rows], hashes[rows], rows), int(is_row.sum())).write(output)


def _rank_keys(values: pa.Array) -> Array:
    """uint64 [rows], in which a higher value has a lower key. A null has any."""
    numbers = to_numpy(values.fill_null(0))
    bits = (numbers + 0).view(np.uint64)  # the sum makes 0.0 of -0.0
    if numbers.dtype.kind == "i":
        return np.asarray(~(bits ^ _SIGN))
    return np.where(bits >= _SIGN, bits, ~(bits ^ _SIGN))


class ThresholdTask(Task):
    """It finds the last row that stays, by searching each shard's ranks."""

    shards: tuple[Output, ...]  # of rank
    share: float

    rule = "fit"
    read_in_part = frozenset({"shards"})

    def run(self, output: Path, threads: int) -> None:
        def tables() -> Iterator[SortedTable]:
            """Mapped anew each time, so that few shards are mapped at once."""
            return (RankedRows.read(shard).table for shard in self.shards)

        rows = sum(RankedRows.read(shard).rows for shard in self.shards)
        wanted = min(int(self.share * rows + 0.5), sum(map(len, tables())))
        starts, stops = np.zeros(len(self.shards), np.int64), np.array(list(map(len, tables())))

        def narrow(column: int) -> None:
            """To the rows that equal the last wanted one in this column too."""

            def below(values: Array, side: Literal["left", "right"] = "left") -> Array:
                """int64 [shards, values]."""
                spans = zip(tables(), starts.tolist(), stops.tolist(), strict=True)
                return np.array(
                    [a + x.columns[column][a:b].searchsorted(values, side) for x, a, b in spans]
                )

            last = _last_value(lambda values: below(values).sum(0) < wanted)
            starts[:], stops[:] = below(last)[:, 0], below(last, "right")[:, 0]
            for table, start, stop in zip(tables(), starts.tolist(), stops.tolist(), strict=True):
                table.check(start, start)
                table.check(stop, stop)
            if not starts.sum() < wanted <= stops.sum():
                raise ValueError("The ranked rows are not in order.")

        if wanted:
            narrow(0)
            narrow(1)
            # What is left are copies of one row, of which the first ones stay.
            before = (stops - starts).cumsum() - (stops - starts)
            starts += np.clip(wanted - starts.sum() - before, 0, stops - starts)
        TopCounts(starts).write(output)


def _last_value(holds: Callable[[Array], Array]) -> Array:
    """uint64 [1]: the largest value for which it holds, as it does for all smaller ones."""
    found = np.zeros(1, np.uint64)
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        values = found + (np.arange(2**_DIGIT_BITS, dtype=np.uint64) << np.uint64(shift))
        found = values[holds(values)][-1:]
    return found
