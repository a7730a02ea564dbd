"""The layout of rows that are packed from whole documents, planned from a class table alone.

A document that is longer than a row first fills rows of its own. Each of its later pieces starts
with the last token of the piece before, so that every token is predicted from one before it.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from loaders.format.columns import Array
from loaders.plans.best_fit import best_fit
from loaders.plans.even_order import in_halves, out_of_halves
from loaders.plans.keys import Keys, derive, keys_for, permute, unpermute
from loaders.plans.layout import Arrangement, Layout
from loaders.plans.runs import edges_of, expand, locate
from loaders.plans.slots_left import SlotsLeft
from loaders.plans.spans import Spans
from loaders.plans.window_rows import WindowRows


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedRows(Layout):
    width: int  # the places in a row
    piece: int  # those of a document that fill one: fewer, where a transform needs room

    def arrange(self, rows: WindowRows, slots_left: SlotsLeft | None) -> Arrangement:
        return _Fitted(self, rows)

    def given_of(self, table: Array) -> tuple[Array, Array]:
        shares, places = super().given_of(self.growth.mean(table) if self.growth else table)
        repeated = (self.extent.used(*table[:, 1:-1].T) - 2).clip(0) // (self.piece - 1)
        return shares, places + repeated


class _Fitted(Arrangement):
    """The rows that one long document fills are numbered first, and then those of each pattern."""

    def __init__(self, layout: FittedRows, rows: WindowRows) -> None:
        super().__init__(rows)
        self._piece, width, growth = layout.piece, layout.width, layout.growth
        self._shuffle = layout.shuffle
        table = rows.table
        lengths, counts = layout.extent.used(*table[:, 1:-1].T), table[:, -1]
        self._tokens, self._ordinals = int(lengths @ counts), edges_of(counts)
        self._full = np.maximum(lengths - 2, 0) // (self._piece - 1)  # [classes] all but the last
        self._full_edges = edges_of(self._full * counts)
        # The last pieces lie in a line, by length. Those of one length make a cell.
        last = self._last = lengths - self._full * (self._piece - 1)
        if growth:  # a piece takes the room of a whole document that is as long
            pieces = table.copy()
            pieces[:, -2] -= lengths - last
            last = layout.extent.used(*growth.most(pieces)[:, 1:-1].T).clip(0, width)
            self._tokens = int(layout.extent.used(*growth.mean(table)[:, 1:-1].T) @ counts)
        self._classes = last.argsort(kind="stable")
        self._class_edges = edges_of(counts[self._classes])
        self._cells = self._class_edges[last[self._classes].searchsorted(np.arange(width + 2))]
        self._patterns = _patterns(np.diff(self._cells).tobytes())

    @property
    def length(self) -> int:
        return int(self._full_edges[-1] + self._patterns.row_edges[-1])

    @property
    def tokens(self) -> int:
        return self._tokens

    def spans(self, slots: Array, keys: Keys, start: int) -> tuple[Spans, Array]:
        key, numbers = None, slots
        if keys.in_halves:  # the same documents then share a row in every epoch
            key = keys.lasting("packs")
            numbers = in_halves(permute, slots, self.length, keys.of("halves"))
        elif self._shuffle:
            key = keys.of("packs")
            numbers = permute(slots, self.length, derive(key, "rows"))
        return self._pieces(numbers, key), start + numbers

    def slots_of(self, positions: Array, keys: Keys, start: int) -> Array:
        ordinals = self.rows.ordinals_of(positions, self.rows.by_class)
        if keys.in_halves:
            rows = self._rows_of(ordinals, keys.lasting("packs"))
            return out_of_halves(unpermute, rows, self.length, keys.of("halves"))
        if not self._shuffle:
            return self._rows_of(ordinals, None)
        key = keys.of("packs")
        return unpermute(self._rows_of(ordinals, key), self.length, derive(key, "rows"))

    def _rows_of(self, ordinals: Array, key: int | None) -> Array:
        """Undo `_pieces`: return the rows that hold the documents at these ordinals."""
        classes, document = locate(self._ordinals, ordinals)
        full = self._full[classes]
        filled = expand(self._full_edges[classes] + document * full, full)
        in_line = self._class_edges[self._classes.argsort()[classes]] + document
        lengths, in_cell = locate(self._cells, in_line[in_line >= self._cells[1]])
        if key is not None:
            in_cell = unpermute(in_cell, np.diff(self._cells)[lengths], keys_for(key, lengths))
        shared = self._patterns.rows_of(self._cells[lengths] + in_cell, self._cells)
        return np.append(filled, self._full_edges[-1] + shared)

    def _pieces(self, rows: Array, key: int | None) -> Spans:
        is_full = rows < self._full_edges[-1]
        lengths, in_cell, shared = self._patterns.members(rows[~is_full] - self._full_edges[-1])
        counts = np.ones_like(rows)
        counts[~is_full] = shared
        is_last = ~is_full.repeat(counts)
        ordinals, numbers, sizes = (np.full(len(is_last), self._piece) for _ in range(3))

        classes, within = locate(self._full_edges, rows[is_full])
        document, numbers[~is_last] = np.divmod(within, self._full[classes])
        ordinals[~is_last] = self._ordinals[classes] + document

        first = self._cells[lengths]
        if key is not None:
            in_cell = permute(in_cell, self._cells[lengths + 1] - first, keys_for(key, lengths))
        run, document = locate(self._class_edges, first + in_cell)
        classes = self._classes[run]
        ordinals[is_last] = self._ordinals[classes] + document
        numbers[is_last] = self._full[classes]
        sizes[is_last] = self._last[classes]
        return Spans(self.rows.by_class(ordinals), numbers * (self._piece - 1), sizes, counts)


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
        """Return each piece's length and its number among its like, and each row's pieces."""
        pattern, in_pattern = locate(self.row_edges, rows)
        first = self._entry_edges[pattern]
        entries = self._entry_edges[pattern + 1] - first
        lengths, times, before = self._entries[expand(first, entries)].T
        in_cell = expand(before + in_pattern.repeat(entries) * times, times)
        return lengths.repeat(times), in_cell, np.diff(edges_of(times)[edges_of(entries)])

    def rows_of(self, pieces: Array, cells: Array) -> Array:
        """Return the rows of some pieces of a line, in which each length starts at its `cells`."""
        lengths, times, before = self._entries.T
        firsts = cells[lengths] + before
        order = firsts.argsort()
        found, within = locate(firsts[order], pieces)
        pattern, _ = locate(self._entry_edges, order[found])
        return np.asarray(self.row_edges[pattern] + within // times[order[found]])


@lru_cache(4)
def _patterns(counts: bytes) -> _Patterns:
    """Sources with equal counts of each length share their patterns."""
    return _Patterns(np.frombuffer(counts, np.int64))
