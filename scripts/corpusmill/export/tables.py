"""A split as Arrow tables of bounded size, with the columns of `Split.to_arrow`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from corpusmill.export.indexed import row_blocks
from loaders.plans.runs import edges_of
from loaders.views.frames import to_table

if TYPE_CHECKING:
    import pyarrow as pa

    from loaders.split import Split

TABLE_TOKENS = 1 << 20
_ROWS = 1 << 16  # whose lengths are looked at together


def tables(split: "Split", decoded: bool = False) -> Iterator["pa.Table"]:
    """Yield the split's rows. With `decoded`, even stored text is decoded from the ids."""
    for start in range(0, len(split), _ROWS):
        stored = split.stored(np.arange(start, min(start + _ROWS, len(split))))
        lengths = sum(column.lengths(stored).clip(0) for column in split.rows.ids.values())
        for rows in row_blocks(edges_of(np.asarray(lengths)), TABLE_TOKENS):
            yield to_table(split[start + rows.start : start + rows.stop], decoded)
