"""Tables of words and their counts, which `count_words` writes and `train_tokenizer` adds up."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import to_numpy
from loaders.rows import Array

COUNTS = pa.schema([("text", pa.large_string()), ("count", pa.float64())])
_MERGE_BYTES = 128 * 2**20


def count_table(texts: pa.Array, counts: Array) -> pa.Table:
    return pa.table([texts, counts.astype(np.float64)], schema=COUNTS)


def merged(tables: Iterable[pa.Table]) -> pa.Table:
    """The sum of count tables. Only the order of its rows depends on the shards."""
    pending, limit = [COUNTS.empty_table()], _MERGE_BYTES
    for table in tables:
        pending.append(table)
        if sum(table.nbytes for table in pending) > limit:
            pending = [summed(pending)]
            limit = pending[0].nbytes + _MERGE_BYTES
    total = summed(pending)
    return total.filter(pc.greater(pc.binary_length(total["text"]), 0))


def summed(tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    if not len(table):
        return COUNTS.empty_table()
    coded = pc.dictionary_encode(table["text"]).chunks
    codes = np.concatenate([to_numpy(chunk.indices) for chunk in coded])
    counts = np.bincount(codes, table["count"].to_numpy())
    return pa.table([coded[0].dictionary, counts], schema=COUNTS)
