"""Taking rows of ids apart and putting them together, for many rows at once."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from loaders.batches.padding import copy_short
from loaders.format.columns import Array, Gathered
from loaders.plans.runs import edges_of, expand

ID = np.int32

_SHORT = 12  # ids in a row, from which copying whole blocks is the faster way
_LONG = 256  # and from which copying each row at once is


def in_line(values: Array, lengths: Array) -> Gathered:
    """Return the rows that lie end to end in `values`."""
    return Gathered(values, edges_of(lengths)[:-1], lengths)


def from_lists(rows: Sequence[Sequence[int]]) -> Gathered:
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    return in_line(np.fromiter(chain.from_iterable(rows), ID, lengths.sum()), lengths)


def end_to_end(rows: Gathered) -> Array:
    """Return the rows' values in the type that they have. It may be a view, so do not write to it.

    A missing row has none.
    """
    lengths = rows.lengths.clip(0)
    edges = edges_of(lengths)
    if np.array_equal(rows.starts, edges[:-1]):
        return rows.values[: edges[-1]]
    if edges[-1] < _SHORT * len(lengths):
        return rows.values.take(expand(rows.starts, lengths))
    if edges[-1] < _LONG * len(lengths):
        return copy_short(rows.values, rows.starts, lengths)
    spans = zip(rows.starts.tolist(), (rows.starts + lengths).tolist(), strict=True)
    return np.concatenate([rows.values[start:end] for start, end in spans])


def flat(rows: Gathered) -> Array:
    """Return `end_to_end` in a type that can take any id, and a negative mark."""
    return end_to_end(rows).astype(ID, copy=False)


def taken(rows: Gathered, numbers: Array) -> Gathered:
    return Gathered(rows.values, rows.starts[numbers], rows.lengths[numbers])


def replaced(rows: Gathered, numbers: Array, new: Gathered) -> Gathered:
    """Return the rows with new ones in place of those with these ascending numbers."""
    if len(numbers) == len(rows.lengths):
        return new
    starts, lengths = rows.starts.copy(), rows.lengths.copy()
    starts[numbers], lengths[numbers] = new.starts + len(rows.values), new.lengths
    return Gathered(np.concatenate([rows.values, new.values]), starts, lengths)


def concatenated(*parts: Gathered) -> Gathered:
    """Return each row's parts end to end."""
    present = [part for part in parts if (part.lengths > 0).any()] or [parts[0]]
    if len(present) == 1:
        return present[0]._replace(lengths=present[0].lengths.clip(0))
    bases = np.cumsum([0, *(len(part.values) for part in present)])
    starts = np.column_stack([part.starts for part in present]) + bases[:-1]
    lengths = np.column_stack([part.lengths for part in present]).clip(0)
    values = np.concatenate([part.values for part in present])
    return in_line(flat(Gathered(values, starts.ravel(), lengths.ravel())), lengths.sum(axis=1))


def sums(values: Array, counts: Array) -> Array:
    """Return the sum of each run of so many values. A run may be empty."""
    totals = np.zeros(len(counts), np.int64)
    if len(present := np.flatnonzero(counts)):
        totals[present] = np.add.reduceat(values, edges_of(counts)[present], dtype=np.int64)
    return totals
