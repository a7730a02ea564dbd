"""Find the last row that `top` keeps of a corpus and pair, by searching each shard's ranks."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from corpusmill.keys import Output
from corpusmill.shards.ranks import RankedRows, TopCounts
from corpusmill.shards.sorted_table import SortedTable
from corpusmill.shards.task import Task
from loaders.format.columns import Array

_DIGIT_BITS = 4  # of a key, found in each round over the shards


class ThresholdTask(Task):
    shards: tuple[Output, ...]  # of rank
    share: float

    read_in_part = frozenset({"shards"})


def run(task: ThresholdTask, output: Path, threads: int) -> None:
    def tables() -> Iterator[SortedTable]:
        """Mapped anew each time, so that few shards are mapped at once."""
        return (RankedRows.read(shard).table for shard in task.shards)

    rows = sum(RankedRows.read(shard).rows for shard in task.shards)
    wanted = min(int(task.share * rows + 0.5), sum(map(len, tables())))
    starts, stops = np.zeros(len(task.shards), np.int64), np.array(list(map(len, tables())))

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
