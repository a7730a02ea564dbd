"""A number for each row of a shard: what `score` writes."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.keys import Output
from corpusmill.models import Model
from corpusmill.shards.arrow import read_table, write_blocks
from corpusmill.shards.text import TextShard, field_column
from loaders.format.columns import Array


def write_scores(path: Path, blocks: Iterable[Array]) -> None:
    """NaN becomes null."""
    columns = ([pa.array(block, pa.float64(), mask=np.isnan(block))] for block in blocks)
    write_blocks(path, pa.schema([("score", pa.float64())]), columns)


def read_scores(path: str) -> pa.ChunkedArray:
    return read_table(path).column(0)


class FieldValues(Model):
    """Where a shard's values of one field or score are."""

    name: str
    text: TextShard  # as read
    scores: Output | None

    def read(self) -> pa.Array:
        values = (
            read_scores(self.scores) if self.scores else self.text.read()[field_column(self.name)]
        )
        return values.combine_chunks()
