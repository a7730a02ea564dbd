"""Counting words, by the table and by Arrow."""

import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from corpusmill.tokenizers.counting import count_words
from tests.tokenizers.structures import awkward


@pytest.mark.parametrize("size", [0, 10**9])
def test_words_are_counted_by_their_rows_weights(size):
    rng = random.Random(0)
    # Enough words for the table to grow. They differ late, and their lengths span a key's.
    many = [" ".join(f"{'x' * (n % 20)}{rng.randrange(9000)}" for n in range(99))] * 2
    many += [
        " ".join(f"{'x' * (n % 20)}{n}" for n in range(start, 90_000, 9)) for start in range(9)
    ]
    blocks = [awkward(500), [], ["", " ", "a\0 a a\0\0"], many, awkward(500, seed=1)]
    weights = [np.array([rng.randrange(4) for _ in rows], np.int64) for rows in blocks]
    weights[3] += 1
    expected = Counter()
    for rows, row_weights in zip(blocks, weights, strict=True):
        for row, weight in zip(rows, row_weights.tolist(), strict=True):
            for word in filter(None, row.split(" ")):
                expected[word] += weight
    arrays = [pa.array(rows, pa.large_string()) for rows in blocks]
    words, counts = count_words(zip(arrays, weights, strict=True), size)
    assert sorted(zip(words.to_pylist(), counts.tolist(), strict=True)) == sorted(
        (+expected).items()
    )
