"""Which rows of train share a sentence with an evaluation split, by the hashes from `clean`."""

from collections.abc import Mapping

import numpy as np

from corpusmill.stages.cache import once_a_job
from corpusmill.stages.shards import read_arrays
from loaders.rows import Array

NO_SENTENCE = 0  # the hash of an empty side, which overlaps with nothing


def overlapping(clean: str, evaluation: tuple[str, ...]) -> Array:
    """bool [rows]. `evaluation` names outputs of clean or hold_out."""
    arrays = read_arrays(clean)
    found = np.zeros(len(arrays["reason"]), bool)
    for side in _sentences(arrays) if evaluation else ():
        found |= among(side, _known(evaluation))
    return found


@once_a_job
def _known(evaluation: tuple[str, ...]) -> Array:
    known = np.concatenate([s for file in evaluation for s in _sentences(read_arrays(file))])
    return np.sort(known[known != NO_SENTENCE])


def _sentences(arrays: Mapping[str, Array]) -> list[Array]:
    return [array for name, array in arrays.items() if name.startswith("sentence.")]


def among(hashes: Array, known: Array) -> Array:
    """np.isin for sorted `known`, without sorting the long side."""
    if not len(known):
        return np.zeros(len(hashes), bool)
    return np.asarray(known[np.minimum(known.searchsorted(hashes), len(known) - 1)] == hashes)
