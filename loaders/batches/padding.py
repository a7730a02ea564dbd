"""Padded matrices for many batches at once, end to end in one flat array."""

import itertools
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from loaders.format.columns import Array
from loaders.plans.runs import edges_of, expand, numbered

_BLOCK = 32
_FIRST = np.arange(_BLOCK + 1)[:, None] > np.arange(_BLOCK)  # row n marks the first n of a block


@dataclass(frozen=True)
class Framing:
    """The ids that are put around each row, and after it as padding."""

    bos: int | None
    eos: int | None
    pad: int

    @property
    def count(self) -> int:
        return (self.bos is not None) + (self.eos is not None)


def read(values: Array, places: Array) -> Array:
    """Return the values at these places. One outside gives any value, to be overwritten."""
    return values.take(places, mode="clip") if len(values) else np.zeros(places.shape, values.dtype)


def holding(values: Array, *ids: int | None) -> np.dtype[Any]:
    """Return the narrowest type for these stored values and these ids."""
    return np.promote_types(values.dtype, np.min_scalar_type(max(id or 0 for id in ids)))


def per_batch(by_row: Array | list[Any], sizes: Array) -> list[Any]:
    """Cut values that lie end to end into one part for each batch."""
    edges = edges_of(sizes).tolist()
    return [by_row[low:high] for low, high in itertools.pairwise(edges)]


def cut_to(lengths: Array, max_len: int | None) -> Array:
    return lengths if max_len is None else np.minimum(lengths, max_len)


def rounded_up(lengths: Array, multiple: int) -> Array:
    return lengths if multiple == 1 else lengths + -lengths % multiple


def in_rows(values: Array, used: Array, width: int, padding: float) -> Array:
    """Return [rows, width], given the first `used` values of each row end to end."""
    if len(values) == len(used) * width:
        return values.reshape(-1, width)
    dtype = np.promote_types(values.dtype, np.min_scalar_type(padding))
    rows = np.full((len(used), width), padding, dtype)
    rows[np.arange(width) < used[:, None]] = values
    return rows


@lru_cache(1024)
def _item(size: int) -> np.dtype[np.void]:
    return np.dtype((np.void, size))


def copy_short(values: Array, starts: Array, lengths: Array) -> Array:
    """Return `read` of these ranges end to end, by whole blocks whose excess is then dropped."""
    if len(values) < _BLOCK:
        return read(values, expand(starts, lengths))
    counts = -(-lengths // _BLOCK)
    places = numbered(counts) * _BLOCK  # [blocks]: within their ranges
    wanted = np.minimum(lengths.repeat(counts) - places, _BLOCK)
    places += starts.repeat(counts)
    last, step = len(values) - _BLOCK, values.itemsize
    items = np.ndarray(last + 1, _item(_BLOCK * step), values, 0, step)
    inside = places.clip(0, last)
    blocks = items[inside].view(values.dtype).reshape(-1, _BLOCK)
    if len(outside := np.flatnonzero(places != inside)):
        blocks[outside] = read(values, places[outside, None] + np.arange(_BLOCK))
    return np.asarray(blocks[_FIRST.take(wanted, axis=0)])


class Grid:
    """Where rows of these lengths lie, each padded to its batch's longest or to `width`."""

    def __init__(
        self, lengths: Array, sizes: Array, width: int | None = None, multiple: int = 1
    ) -> None:
        self._firsts = firsts = edges_of(sizes)
        longest = rounded_up(np.maximum.reduceat(lengths, firsts[:-1]), multiple)  # [batches]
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

    def fill(
        self,
        values: Array,
        starts: Array,
        framing: Framing,
        largest: int = 0,
        is_cut: Array | None = None,
    ) -> Array:
        """Return the flat array of the rows at `starts`.

        Lengths count the framing; 0 is no row at all.
        Reading whole widths and then overwriting the padding is faster than skipping it.
        `largest` is an id that the caller may yet write there. A row that `is_cut` gets no EOS.
        """
        flat = np.empty(self.size, holding(values, framing.bos, framing.eos, framing.pad, largest))
        self._read(values, starts - (framing.bos is not None), flat)
        flat[self.padding] = framing.pad
        present = slice(None) if self.lengths.all() else self.lengths > 0
        if framing.bos is not None:
            flat[self.starts[present]] = framing.bos
        if framing.eos is not None:
            ended = present if is_cut is None else (self.lengths > 0) & ~is_cut
            flat[(self.starts + self.lengths - 1)[ended]] = framing.eos
        return flat

    def spread(self, values: Array, padding: int) -> Array:
        """Return the flat array of rows that lie end to end.

        Only a signed type takes padding below 0.
        """
        return self.fill(values, edges_of(self.lengths)[:-1], Framing(None, None, padding))

    def attention(self) -> Array:
        """Return the flat array that is 0 on padding, and else 1."""
        flat = np.ones(self.size, np.uint8)
        flat[self.padding] = 0
        return flat

    def _read(self, values: Array, starts: Array, flat: Array) -> None:
        """Copy each row's whole width from its start into `flat`, as one item of so many bytes."""
        firsts = self._firsts[:-1]
        inside = (np.minimum.reduceat(starts, firsts) >= 0) & (
            np.maximum.reduceat(starts + self.widths, firsts) <= len(values)
        )
        step = values.itemsize
        for (low, high, (rows, width)), first, fits in zip(
            self._batches, firsts.tolist(), inside.tolist(), strict=True
        ):
            row_starts = starts[first : first + rows]
            if fits and width:
                items = np.ndarray(len(values) - width + 1, _item(width * step), values, 0, step)
                flat[low:high] = items[row_starts].view(values.dtype)
            else:
                flat[low:high] = read(values, row_starts[:, None] + np.arange(width)).ravel()

    def matrices(self, flat: Array) -> list[Array]:
        """Return [rows, width] views of a flat array, one for each batch."""
        return [flat[low:high].reshape(shape) for low, high, shape in self._batches]
