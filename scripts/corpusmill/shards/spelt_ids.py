"""A row of ids that a corpus gives, as the text that stands for it in a shard: "464 2068 7"."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import lengths, string, to_numpy
from loaders.format.columns import Ragged


def spelt(rows: Ragged) -> pa.Array:
    """Return large_string [rows]. The spelling is the same for every type of integer."""
    digits = pa.array(rows.values.astype(np.int64)).cast(pa.large_string())
    return pc.binary_join(pa.LargeListArray.from_arrays(rows.offsets, digits), string(" "))


def parsed(texts: pa.Array) -> Ragged:
    """Return the int64 ids of what `spelt` gave."""
    has_ids = lengths(texts) > 0  # an empty text would be split into one empty word
    words = pc.split_pattern(texts.filter(has_ids), " ")
    counts = np.zeros(len(texts), np.int64)
    counts[has_ids] = to_numpy(pc.list_value_length(words))
    return Ragged.from_lengths(to_numpy(words.flatten().cast(pa.int64())), counts)
