"""What a tokenizer and a dictionary are made from: sampling rates, and counts of words and ids."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import to_numpy, to_ragged
from corpusmill.keys import Output
from corpusmill.models import Model
from corpusmill.shards.arrow import ArrayFile, read_table, write_blocks
from corpusmill.shards.ids import IdsFile
from corpusmill.shards.verdicts import times_in_train
from loaders.format.columns import Array

_WORDS = pa.schema([("text", pa.large_string()), ("count", pa.float64())])
_MERGE_BYTES = 128 * 2**20
_STEP = 2**18  # np.bincount widens its input to int64; this much of it stays in the cache


@dataclass(frozen=True)
class SampleRates(ArrayFile):
    """How a tokenizer samples its text. Both fields are by language."""

    shares: dict[str, float]  # of its kept rows, which train the tokenizer
    weights: dict[str, float]  # of each such row


@dataclass(frozen=True)
class WordCounts:
    table: pa.Table  # of `text` and `count`

    @classmethod
    def of(cls, texts: pa.Array | Sequence[str], counts: Array) -> "WordCounts":
        return cls(pa.table([texts, counts.astype(np.float64)], schema=_WORDS))

    @classmethod
    def summed(cls, parts: "Iterable[WordCounts]") -> "WordCounts":
        table = pa.concat_tables([_WORDS.empty_table(), *(part.table for part in parts)])
        if not len(table):
            return cls(table)
        coded = pc.dictionary_encode(table["text"]).chunks
        codes = np.concatenate([to_numpy(chunk.indices) for chunk in coded])
        return cls.of(coded[0].dictionary, np.bincount(codes, table["count"].to_numpy()))

    def times(self, weight: float) -> "WordCounts":
        counts = pc.multiply(self.table["count"], float(weight))
        return WordCounts(self.table.set_column(1, "count", counts))

    @staticmethod
    def write(path: Path, parts: "Iterable[WordCounts]") -> None:
        write_blocks(path, _WORDS, (b.columns for part in parts for b in part.table.to_batches()))

    @classmethod
    def read(cls, paths: Iterable[str]) -> "WordCounts":
        """The sum of these files. Only the order of its rows depends on the shards."""
        pending, limit = list[WordCounts](), _MERGE_BYTES
        for path in paths:
            pending.append(cls(read_table(path)))
            if sum(part.table.nbytes for part in pending) > limit:
                pending = [cls.summed(pending)]
                limit = pending[0].table.nbytes + _MERGE_BYTES
        total = cls.summed(pending).table
        return cls(total.filter(pc.greater(pc.binary_length(total["text"]), 0)))


class TrainIds(Model):
    file: Output
    verdicts: tuple[Output, ...]  # a row counts once for each group that keeps it


@dataclass(frozen=True)
class PieceCounts(ArrayFile):
    counts: Array  # int64 [the largest piece id + 1]

    @classmethod
    def of(cls, shards: Iterable[TrainIds]) -> "PieceCounts":
        total = cls(np.zeros(0, np.int64))
        for shard in shards:
            times, start = times_in_train(shard.verdicts), 0
            for block in IdsFile.read(shard.file).rows.chunks:
                weights, start = times[start : start + len(block)], start + len(block)
                for weight in np.flatnonzero(np.bincount(weights)[1:]) + 1:
                    rows = weights == weight
                    ids = to_ragged(block if rows.all() else block.filter(rows)).values
                    for at in range(0, len(ids), _STEP):
                        total += cls(weight * np.bincount(ids[at : at + _STEP]))
        return total

    def __add__(self, other: "PieceCounts") -> "PieceCounts":
        shorter, longer = sorted((self.counts, other.counts), key=len)
        total = longer.copy()
        total[: len(shorter)] += shorter
        return PieceCounts(total)
