"""Learn a word model from those pairs of a corpus that have the smallest hashes.

In a large corpus, earlier tasks of this stage each find the sample of some shards.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.arrays import lengths, text_hashes, to_ragged, to_strings
from corpusmill.keys import Output
from corpusmill.shards.pairs import PairSample, PairShard
from corpusmill.shards.task import Task
from loaders.format.columns import Array

_MOST_PAIR_BYTES = 2**16  # a longer pair would take the room of hundreds

_Pairs = tuple[Array, list[pa.Array]]  # hashes, and sides


class LearnAlignmentTask(Task):
    shards: tuple[PairShard, ...]
    samples: tuple[Output, ...]
    is_last: bool


def run(task: LearnAlignmentTask, output: Path, threads: int) -> None:
    from corpusmill.cleaning.alignment import SAMPLE_BYTES, SAMPLE_ROWS, learn
    from corpusmill.shards.alignment import LearntAlignment

    samples = list(map(PairSample.read, task.samples))
    limit = np.uint64(min((sample.limit for sample in samples), default=2**64 - 1))

    def smallest(parts: list[_Pairs]) -> _Pairs:
        nonlocal limit
        hashes, rows = np.unique(np.concatenate([own for own, _ in parts]), return_index=True)
        sides = [pa.concat_arrays([own[n] for _, own in parts]).take(rows) for n in (0, 1)]
        sizes = (lengths(sides[0]) + lengths(sides[1])).cumsum()
        count = min(SAMPLE_ROWS, int(sizes.searchsorted(SAMPLE_BYTES, "right")))
        limit = hashes[count] if count < len(hashes) else limit
        return hashes[:count], [side[:count] for side in sides]

    parts, size = [(np.empty(0, np.uint64), [pa.array([], pa.large_string())] * 2)], 0
    for hashes, sides in _pairs(task, samples):
        rows = np.flatnonzero(hashes < limit)
        parts.append((hashes[rows], [side.take(rows) for side in sides]))
        if (size := size + sum(side.nbytes for side in parts[-1][1])) > SAMPLE_BYTES:
            parts, size = [smallest(parts)], 0
    hashes, sides = smallest(parts)
    if task.is_last:
        LearntAlignment(learn(*sides)).write(output)
    else:
        PairSample(hashes, tuple(map(to_ragged, sides)), int(limit)).write(output)


def _pairs(task: LearnAlignmentTask, samples: list[PairSample]) -> Iterator[_Pairs]:
    yield from ((own.hashes, list(map(to_strings, own.sides))) for own in samples)
    for source, target in (block for shard in task.shards for block in shard.blocks()):
        sizes = lengths(source), lengths(target)
        rows = np.flatnonzero(np.all(sizes, 0) & (sum(sizes) <= _MOST_PAIR_BYTES))
        sides = [source.take(rows), target.take(rows)]
        yield text_hashes(sides[0])[:, 0] ^ text_hashes(sides[1])[:, 1], sides
