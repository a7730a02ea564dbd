"""Padded matrices for many batches at once, end to end in one flat array."""

import itertools
from dataclasses import dataclass

import numpy as np

from loaders.plans.runs import edges_of, expand
from loaders.rows import Array, Ragged


@dataclass(frozen=True)
class Marks:
    """The ids that a column's rows are given as they are gathered."""

    bos: int | None
    eos: int | None
    pad: int

    @property
    def count(self) -> int:
        return (self.bos is not None) + (self.eos is not None)


def spans(ids: Ragged, rows: Array) -> tuple[Array, Array]:
    """Each row's start in ids.values, and its length."""
    starts = ids.offsets.take(rows)
    return starts, ids.offsets[1:].take(rows) - starts


def read(values: Array, places: Array) -> Array:
    """int64 values. A place outside them gives any value, for the caller to overwrite."""
    if not len(values):
        return np.zeros(places.shape, np.int64)
    return values.take(places, mode="clip").astype(np.int64)


def per_batch(by_row: Array, sizes: Array) -> list[Array]:
    edges = edges_of(sizes).tolist()
    return [by_row[low:high] for low, high in itertools.pairwise(edges)]


class Grid:
    """Where rows of these lengths lie, each padded to its batch's longest or to `width`."""

    def __init__(self, lengths: Array, sizes: Array, width: int | None = None) -> None:
        firsts = edges_of(sizes)
        longest = np.maximum.reduceat(lengths, firsts[:-1])  # [batches]
        if width is not None:
            longest[:] = width
        self.lengths = lengths  # [rows]
        self.widths = longest.repeat(sizes)  # [rows]
        edges = edges_of(self.widths)
        self.starts = edges[:-1]  # [rows]
        self.padding = expand(self.starts + lengths, self.widths - lengths)
        self.size = int(edges[-1])
        bounds = edges[firsts].tolist()
        shapes = zip(sizes.tolist(), longest.tolist(), strict=True)
        self._batches = list(zip(bounds, bounds[1:], shapes, strict=False))

    def gather(self, values: Array, starts: Array, marks: Marks) -> Array:
        """The flat array of the rows at `starts`. Its lengths count the marks; 0 is no row at all.

        Reading whole widths and then overwriting the padding is faster than skipping it.
        """
        flat = read(values, expand(starts - (marks.bos is not None), self.widths))
        flat[self.padding] = marks.pad
        present = slice(None) if self.lengths.all() else self.lengths > 0
        if marks.bos is not None:
            flat[self.starts[present]] = marks.bos
        if marks.eos is not None:
            flat[(self.starts + self.lengths - 1)[present]] = marks.eos
        return flat

    def matrices(self, flat: Array) -> list[Array]:
        """[rows, width] views of a flat array, one for each batch."""
        return [flat[low:high].reshape(shape) for low, high, shape in self._batches]
