"""Rows that are packed from whole documents, planned from a class table alone.

A document that is longer than a row first fills rows of its own. Each of its later pieces starts
with the last token of the piece before, so that every token is predicted from one before it.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from loaders.format.columns import Array
from loaders.plans.best_fit import best_fit
from loaders.plans.keys import derive, keys_for, permute
from loaders.plans.runs import edges_of, expand, locate
from loaders.plans.stream import Pieces
from loaders.plans.windows import LazyEdges, by_window


class WholeRows:
    """`lengths` and `counts` are by class, and `ordered` is Split.ordered.

    The rows that one long document fills are numbered first, and then those of each pattern.
    """

    def __init__(
        self,
        lengths: Array,
        counts: Array,
        ordered: Callable[[Array], Array],
        seq_len: int,
        key: int | None,
    ) -> None:
        self._ordered, self._seq_len, self._key = ordered, seq_len, key
        self._ranks = edges_of(counts)
        self._full = np.maximum(lengths - 2, 0) // (seq_len - 1)  # [classes] pieces but the last
        self._full_edges = edges_of(self._full * counts)
        # The last pieces lie in a line, by length. Those of one length make a cell.
        last = lengths - self._full * (seq_len - 1)
        self._classes = last.argsort(kind="stable")
        self._class_edges = edges_of(counts[self._classes])
        self._cells = self._class_edges[last[self._classes].searchsorted(np.arange(seq_len + 2))]
        self._patterns = _patterns(np.diff(self._cells).tobytes())

    def __len__(self) -> int:
        return int(self._full_edges[-1] + self._patterns.row_edges[-1])

    def shuffled(self, slots: Array) -> Array:
        return slots if self._key is None else permute(slots, len(self), derive(self._key, "rows"))

    def pieces(self, rows: Array) -> tuple[Pieces, Array]:
        """The rows' pieces end to end, and how many each row has."""
        is_full = rows < self._full_edges[-1]
        lengths, places, shared = self._patterns.members(rows[~is_full] - self._full_edges[-1])
        counts = np.ones_like(rows)
        counts[~is_full] = shared
        is_last = ~is_full.repeat(counts)
        ranks, numbers, sizes = (np.full(len(is_last), self._seq_len) for _ in range(3))

        own, within = locate(self._full_edges, rows[is_full])
        document, numbers[~is_last] = np.divmod(within, self._full[own])
        ranks[~is_last] = self._ranks[own] + document

        first = self._cells[lengths]
        if self._key is not None:
            places = permute(places, self._cells[lengths + 1] - first, keys_for(self._key, lengths))
        run, document = locate(self._class_edges, first + places)
        own = self._classes[run]
        ranks[is_last], numbers[is_last] = self._ranks[own] + document, self._full[own]
        sizes[is_last] = lengths
        return Pieces(self._ordered(ranks), numbers * (self._seq_len - 1), sizes), counts


class _Patterns:
    """An entry is one length of one pattern. `counts` is by length, from 0 to the row's."""

    def __init__(self, counts: Array) -> None:
        lengths, used = np.flatnonzero(counts[1:]) + 1, [0] * len(counts)
        entries, sizes = [], []
        for pattern, rows in best_fit(lengths, counts[lengths], len(counts) - 1):
            for length, times in pattern.items():
                entries.append((length, times, used[length]))
                used[length] += rows * times
            sizes.append((rows, len(pattern)))
        self._entries = np.array(entries, np.int64).reshape(-1, 3)
        self.row_edges, self._entry_edges = map(
            edges_of, np.array(sizes, np.int64).reshape(-1, 2).T
        )

    def members(self, rows: Array) -> tuple[Array, Array, Array]:
        """Each piece's length and its number among those of that length; each row's pieces."""
        pattern, turn = locate(self.row_edges, rows)
        first = self._entry_edges[pattern]
        entries = self._entry_edges[pattern + 1] - first
        lengths, times, before = self._entries[expand(first, entries)].T
        places = expand(before + turn.repeat(entries) * times, times)
        return lengths.repeat(times), places, np.diff(edges_of(times)[edges_of(entries)])


@lru_cache(4)
def _patterns(counts: bytes) -> _Patterns:
    """Every epoch of a split in one piece has the same ones."""
    return _Patterns(np.frombuffer(counts, np.int64))


class WholeRowPacking:
    """Each window's rows, one window after another."""

    def __init__(self, windows: int, rows_of: Callable[[int], WholeRows]) -> None:
        self._rows_of = own = lru_cache(3)(rows_of)
        self.edges = LazyEdges(windows, lambda window: len(own(window)))

    def shuffled(self, slots: Array) -> Array:
        moved = np.empty_like(slots)
        for window, own in by_window(self.edges.window_of(slots)):
            first = self.edges.past(0)[window]
            moved[own] = first + self._rows_of(window).shuffled(slots[own] - first)
        return moved

    def pieces(self, rows: Array) -> tuple[Pieces, Array]:
        found = [
            self._rows_of(window).pieces(rows[own] - self.edges.past(0)[window])
            for window, own in by_window(self.edges.window_of(rows))
        ]
        pieces, counts = zip(*found, strict=True)
        return Pieces.joined(pieces), np.concatenate(counts)
