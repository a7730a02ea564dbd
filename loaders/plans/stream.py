"""Plans for the loaders that cut documents into rows of one length.

The documents lie end to end in a stream, each as long as its measure (tokens, or windows), and row
k covers places k * unit up to (k + 1) * unit. The stream is never held whole. Runs of neighbouring
documents are shuffled over the corpus and dealt into blocks; a block's documents, and then the
rows that start in it, are shuffled within it. Only the blocks in use are in memory.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Protocol

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import derive, permute
from loaders.plans.plan import EpochPlan, cut_by_rows
from loaders.plans.runs import changes, edges_of, expand, locate, overlaps

_RUN = 32  # documents, read together
_BLOCK = 1024  # runs
_AHEAD = 1024  # slots. So many cost hardly more to shuffle than the few that a mix asks for at once


@dataclass(frozen=True)
class Pieces:
    """Stretches of the stream that each lie within one document. Each array is [pieces]."""

    documents: Array  # positions in the view
    skips: Array  # how far into its document a piece starts
    lengths: Array

    @classmethod
    def joined(cls, parts: Sequence["Pieces"]) -> "Pieces":
        return cls(*map(np.concatenate, zip(*(vars(x).values() for x in parts), strict=True)))


class DocumentStream(Protocol):
    def pieces(self, starts: Array, lengths: Array | int) -> Pieces:
        """The stretches of these lengths at `starts`, end to end, cut where documents end."""

    def block_of(self, places: Array) -> tuple[Array, Array]:
        """Where the block of each place starts and ends. Rows are shuffled within a block."""


class Packing(Protocol):
    def pieces(self, rows: Array) -> tuple[Pieces, Array]:
        """The pieces of these packed rows end to end, and how many each row has."""


@dataclass(frozen=True)
class CutPacking:
    """The stream, cut every `seq_len` places."""

    stream: DocumentStream
    seq_len: int

    def pieces(self, rows: Array) -> tuple[Pieces, Array]:
        pieces = self.stream.pieces(rows * self.seq_len, self.seq_len)
        firsts = edges_of(pieces.lengths).searchsorted(np.arange(len(rows) + 1) * self.seq_len)
        return pieces, np.diff(firsts)


class Stream:
    """`measure` gives the lengths of documents; without a key they stay in order.

    `positions` says which of the view's documents these are, if they are not all.
    """

    def __init__(
        self,
        documents: int,
        measure: Callable[[Array], Array],
        key: int | None,
        positions: Callable[[Array], Array] = np.asarray,
    ) -> None:
        self._key, self._measure = key, measure
        self._members = partial(_members, documents, key, positions)
        self._blocks = -(-documents // (_RUN * _BLOCK))
        self._edges = np.zeros(1, np.int64)  # of the blocks reached so far
        self._layout = lru_cache(2)(partial(_layout, self._members, measure, key))
        self._ahead = (0, 0, 0), 0, self._edges[:0]  # the arguments, the first slot, and the rows

    def plan(self, rows: int, unit: int, batch_size: int, drop_last: bool) -> EpochPlan:
        bounds = cut_by_rows(np.array([rows]), batch_size, drop_last, None)
        return EpochPlan(bounds, lambda slots: self.shuffled(slots, rows, unit))

    def shuffled(self, slots: Array, rows: int, unit: int, start: int = 0) -> Array:
        """The row in each slot, of `rows` in all. This stream may `start` within a longer one."""
        if self._key is None:
            return slots
        low, high, (arguments, first, known) = int(slots.min()), int(slots.max()), self._ahead
        if arguments != (rows, unit, start) or not first <= low <= high < first + len(known):
            edges = start + self._edges_past(high * unit - start)
            firsts, key = np.minimum(-(-edges // unit), rows), derive(self._key, "rows")
            if high - low >= _AHEAD // 4:
                return _within_own_block(slots, firsts, key)
            ahead = np.arange(low, min(low + _AHEAD, firsts[-1]))
            first, known = low, _within_own_block(ahead, firsts, key)
            self._ahead = (rows, unit, start), first, known
        moved: Array = known[slots - first]
        return moved

    def pieces(self, starts: Array, lengths: Array | int) -> Pieces:
        edges = self._edges_past(int((starts + lengths).max()) - 1)
        blocks, lows, lengths = overlaps(edges, starts, np.full_like(starts, lengths))
        parts = zip(*self._within_blocks(blocks, lows, lengths), strict=True)
        return Pieces(*map(np.concatenate, parts))

    def block_of(self, places: Array) -> tuple[Array, Array]:
        edges = self._edges_past(int(places.max()))
        blocks, _ = locate(edges, places)
        return edges[blocks], edges[blocks + 1]

    def _within_blocks(
        self, blocks: Array, lows: Array, lengths: Array
    ) -> Iterator[tuple[Array, Array, Array]]:
        runs = changes(blocks).tolist()
        for low, high in itertools.pairwise(runs):
            documents, edges = self._layout(int(blocks[low]))
            places, skips, sizes = overlaps(edges, lows[low:high], lengths[low:high])
            yield documents[places], skips, sizes

    def _edges_past(self, place: int) -> Array:
        while self._edges[-1] <= place and len(self._edges) <= self._blocks:
            length = self._measure(self._members(len(self._edges) - 1)).sum()
            self._edges = np.append(self._edges, self._edges[-1] + length)
        return self._edges


def _within_own_block(slots: Array, firsts: Array, key: int) -> Array:
    """Each slot's row. `firsts` are the blocks' edges, in rows."""
    block, place = locate(firsts, slots)
    keys = np.uint64(key) + (block.astype(np.uint64) << np.uint64(48))
    first = firsts[block]
    moved: Array = first + permute(place, firsts[block + 1] - first, keys)
    return moved


def _members(
    documents: int, key: int | None, positions: Callable[[Array], Array], block: int
) -> Array:
    count = -(-documents // _RUN)
    runs = np.arange(block * _BLOCK, min((block + 1) * _BLOCK, count))
    firsts = _RUN * (runs if key is None else permute(runs, count, derive(key, "runs")))
    return positions(expand(firsts, np.minimum(documents - firsts, _RUN)))


def _layout(
    members: Callable[[int], Array], measure: Callable[[Array], Array], key: int | None, block: int
) -> tuple[Array, Array]:
    """A block's documents in their order in the stream, and their edges within the block."""
    documents = members(block)
    lengths = measure(documents)
    if key is not None:
        order = permute(np.arange(len(documents)), len(documents), derive(key, block))
        documents, lengths = documents[order], lengths[order]
    return documents, edges_of(lengths)
