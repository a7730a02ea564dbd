"""Counting the words that a tokenizer trains on."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import lengths, slices, to_numpy
from corpusmill.tokenizers.fast import LITTLE_TEXT
from loaders.format.columns import Array

WEIGHT_STEPS = 16  # a row's weight is in whole sixteenths, so sums are exact in any order


def whole_counts(counts: pa.Table) -> Array:
    """Return int64 [words]: the counts of a `WordCounts` table, times WEIGHT_STEPS."""
    return np.asarray(np.rint(counts["count"].to_numpy() * WEIGHT_STEPS), np.int64)


def count_words(blocks: Iterable[tuple[pa.Array, Array]], size: int) -> tuple[pa.Array, Array]:
    """The distinct words between single spaces, but for the empty one, and their int64 counts.

    A block is large_string without nulls, and an int64 weight for each row; 0 skips the row.
    `size` is about how many bytes the blocks hold.
    """
    return _by_table(blocks) if size > LITTLE_TEXT else _by_arrow(blocks)


def _by_table(blocks: Iterable[tuple[pa.Array, Array]]) -> tuple[pa.Array, Array]:
    from corpusmill.tokenizers.fast.table import PaddedText, WordCounter

    counter = WordCounter()
    for texts, weights in blocks:
        if not weights.all():
            texts, weights = texts.filter(weights > 0), weights[weights > 0]
        for part in slices(texts, 2**20):
            block = PaddedText(part)
            counter.add(block, *block.cut(np.empty(0, np.uint8)), weights[: len(part)])
            weights = weights[len(part) :]
    return counter.totals()


def _by_arrow(blocks: Iterable[tuple[pa.Array, Array]]) -> tuple[pa.Array, Array]:
    words, weights = [pa.array([], pa.large_string())], [np.empty(0, np.int64)]
    for texts, row_weights in blocks:
        rows = pc.split_pattern(texts.filter(row_weights > 0), " ")
        is_word = lengths(rows.values) > 0
        words.append(rows.values.filter(is_word))
        by_word = np.repeat(row_weights[row_weights > 0], to_numpy(rows.value_lengths()))
        weights.append(by_word[is_word])
    coded = pc.dictionary_encode(pa.concat_arrays(words))
    counts = np.zeros(len(coded.dictionary), np.int64)
    np.add.at(counts, to_numpy(coded.indices), np.concatenate(weights))
    return coded.dictionary, counts
