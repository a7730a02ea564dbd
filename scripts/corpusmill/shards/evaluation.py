"""What is looked for in train: the index that `index_eval` writes."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import lengths, text_hashes
from corpusmill.cleaning.characters import folded
from corpusmill.cleaning.known import Known, Runs
from corpusmill.shards.arrow import ArrayFile
from loaders.format.columns import Array

NO_SENTENCE = 0  # the hash of an empty side, which overlaps with nothing


def sentence_hashes(texts: pa.Array, is_exact: bool) -> Array:
    """Return uint64 [rows]. Outer white space never counts, as only some formats strip it."""
    texts = pc.utf8_trim_whitespace(texts)
    hashes = text_hashes(texts if is_exact else folded(texts))[:, 0]
    return np.where(lengths(texts) > 0, hashes, NO_SENTENCE)


@dataclass(frozen=True)
class EvalIndex(ArrayFile):
    sentences: Known
    runs: Runs
