"""The pairs that `alignment` judges, and the sample of them that it learns from."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import normalized
from corpusmill.config.base import Model
from corpusmill.shards.arrow import ArrayFile
from corpusmill.shards.text import TextShard
from loaders.format.columns import Array, Ragged
from loaders.text.engines import NormalForm


class PairShard(Model):
    text: TextShard  # as read
    prepared: TextShard  # after the hook
    normalize: NormalForm | None

    def blocks(self) -> Iterator[list[pa.Array]]:
        """A pair whose source the hook has left out is judged as it was read."""
        for (_, read), (_, own) in zip(self.text.blocks(), self.prepared.blocks(), strict=True):
            if own[0].null_count:
                as_read = pc.and_(own[0].is_null(), own[1].is_valid())
                own = [pc.if_else(as_read, *both) for both in zip(read, own, strict=True)]
            yield [normalized(column, self.normalize) for column in own]


@dataclass(frozen=True)
class PairSample(ArrayFile):
    """Distinct pairs, by rising hash."""

    hashes: Array  # uint64
    sides: tuple[Ragged, ...]  # UTF-8
    limit: int  # the hash of the first pair that had no room. No later one is taken
