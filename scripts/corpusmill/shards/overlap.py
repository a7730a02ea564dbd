"""Which rows of train share a sentence with an evaluation split, by the hashes from `clean`."""

import numpy as np

from corpusmill.arrays import positions_in
from corpusmill.shards.cache import once_a_job
from corpusmill.shards.verdicts import CleanedShard, HashedRows
from loaders.format.columns import Array

NO_SENTENCE = 0  # the hash of an empty side, which overlaps with nothing


def overlapping(shard: CleanedShard, evaluation: tuple[str, ...]) -> Array:
    """bool [rows]. `evaluation` names outputs of clean or hold_out."""
    found = np.zeros(len(shard.verdicts), bool)
    for side in shard.hashes.sentences if evaluation else ():
        found |= among(side, _known(evaluation))
    return found


@once_a_job
def _known(evaluation: tuple[str, ...]) -> Array:
    known = np.concatenate([s for f in evaluation for s in HashedRows.read(f).hashes.sentences])
    return np.sort(known[known != NO_SENTENCE])


def among(hashes: Array, known: Array) -> Array:
    """`known` is sorted."""
    return positions_in(known, hashes) >= 0
