"""For `top`: a shard's rows from best to worst, and how many of each shard's stay."""

from dataclasses import dataclass

from corpusmill.shards.arrow import ArrayFile
from corpusmill.shards.sorted_table import SortedTable
from loaders.format.columns import Array


@dataclass(frozen=True)
class RankedRows(ArrayFile):
    """What `rank` writes."""

    table: SortedTable  # of the rows that have a value: its key, the content's hash, and the row
    rows: int  # with those that have none


@dataclass(frozen=True)
class TopCounts(ArrayFile):
    """What `threshold` writes."""

    counts: Array  # int64, by shard
