"""The layout in which each stored row, or each chunk of one, is a row of a batch.

It needs a window's class table alone. Classes of one pool and equal lengths make a cell, whatever
their corpus. The cells lie in order of length, and each is shuffled within itself.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from loaders.format.columns import Array
from loaders.plans.chunks import Chunking
from loaders.plans.cuts import Cuts, cut_by_rows, cut_by_tokens
from loaders.plans.even_order import spread
from loaders.plans.keys import Keys, below, derive, keys_for, permute
from loaders.plans.layout import Arrangement, Layout
from loaders.plans.runs import changes, edges_of, locate
from loaders.plans.slots_left import SlotsLeft
from loaders.plans.spans import Spans
from loaders.plans.stream import Stream
from loaders.plans.window_rows import WindowRows

_JITTER = 3  # in tokens: how far a class may stray from its length, to meet other classes


@dataclass(frozen=True)
class Measures:
    """What a loader makes of the classes of a table. Each array is int64 [classes]."""

    widths: Array  # of the longer side in a batch
    major: Array  # the length that orders the rows; under a token budget, the width
    minor: Array  # orders the rows of one major length
    tokens: Array  # of all sides, without padding


@dataclass(frozen=True, kw_only=True, eq=False)
class PaddedRows(Layout):
    measure: Callable[[Array], Measures]  # from a class table
    pools: Array  # by group. A batch holds rows of one pool
    chunking: Chunking | None
    max_tokens: int | None
    max_rows: int | None
    batch_size: int | None
    bucket: bool
    drop_last: bool
    is_mixed: bool  # then any stretch of its units is to have their mean tokens
    keeps_order: bool = False  # its rows are so few that only one order keeps them a batch apart

    def arrange(self, rows: WindowRows, slots_left: SlotsLeft | None) -> Arrangement:
        return _Padded(self, rows, slots_left)

    def for_source(self, rows: int) -> Layout:
        return replace(self, keeps_order=self.is_spread and rows < 2 * (self.batch_size or 0))

    @property
    def is_spread(self) -> bool:
        """Whether single rows are drawn evenly from all lengths."""
        return self.by_row and self.is_mixed and self.shuffle

    @property
    def by_length(self) -> bool:
        return self.max_tokens is not None or self.bucket or self.is_spread

    @property
    def in_order(self) -> bool:
        return not (self.shuffle or self.by_length)

    @property
    def slot_order(self) -> tuple[object, ...]:
        return self.by_row, self.max_tokens is None, self.is_spread, self.keeps_order

    @property
    def cut_options(self) -> tuple[object, ...]:
        if self.by_row:
            return ()
        return self.max_tokens, self.max_rows, self.batch_size, self.drop_last, self.is_mixed


@dataclass(frozen=True)
class _Classes:
    """The runs of rows that a window is ordered by. Each array is int64 [classes]."""

    counts: Array
    pools: Array
    major: Array
    minor: Array
    spans_at: Callable[[Array], Spans]  # from ordinals in these classes, end to end


class _Padded(Arrangement):
    def __init__(self, layout: PaddedRows, rows: WindowRows, slots_left: SlotsLeft | None) -> None:
        super().__init__(rows)
        self._layout, self._slots_left = layout, slots_left
        self._last_cells: _Cells | None = None

    @property
    def length(self) -> int:
        if not self._layout.by_row:
            return self._unshuffled_cuts.batches
        return int(self._table[:, -1].sum()) if self._layout.chunking else self.rows.count

    @property
    def size(self) -> int:
        return self.length if self._layout.by_row else self._unshuffled_cuts.size

    @cached_property
    def tokens(self) -> int:
        counts = self._table[:, -1]
        tokens = int(self._layout.measure(self._table).tokens @ counts)
        if self._slots_left is None:
            return tokens
        return tokens * self.size // int(counts.sum())

    def slots(self, units: Array, keys: Keys) -> tuple[Array, Array]:
        layout = self._layout
        if layout.by_row:
            return super().slots(units, keys)
        # One pool of rows that are shuffled already needs no more, and its short batch stays last.
        if not layout.shuffle or not (layout.by_length or len(self._runs[0]) > 1):
            return self._unshuffled_cuts.slots(units)
        key = keys.of("batches")
        cuts = self._unshuffled_cuts if layout.max_tokens else self._cuts(key)
        order = spread if layout.is_mixed else permute
        return cuts.slots(order(units, cuts.batches, key))

    def spans(self, slots: Array, keys: Keys, start: int) -> tuple[Spans, None]:
        layout = self._layout
        if self._slots_left is not None:
            slots = self._slots_left.slots(slots)
        if layout.in_order:
            return self._in_order(slots), None
        key = keys.of("rows") if layout.shuffle else None
        if layout.is_spread:
            key = keys.lasting("rows")
            order_key = keys.lasting("halves") if layout.keeps_order else keys.of("halves")
            slots = _spread_in_halves(slots, self.length, order_key)
        if (cells := self._last_cells) is None or cells.key != key:
            cells = self._last_cells = _Cells(self._classes, key)
        return self._classes.spans_at(cells.ordinals(slots)), None

    def _in_order(self, slots: Array) -> Spans:
        if (chunking := self._layout.chunking) is None:
            return Spans.whole(self.rows.in_order(slots))
        pieces = self._chunk_stream.pieces(slots, 1)
        return chunking.spans(pieces.rows, pieces.starts)

    @cached_property
    def _chunk_stream(self) -> Stream:
        """A stream in which each chunk has the length 1."""
        assert self._layout.chunking
        return Stream(self.rows, self._layout.chunking.counts, None)

    @cached_property
    def _table(self) -> Array:
        """The class table of the batches' rows, which are chunks if long texts are chunked."""
        chunking = self._layout.chunking
        return chunking.classes(self.rows.table) if chunking else self.rows.table

    @cached_property
    def _classes(self) -> _Classes:
        layout, rows = self._layout, self.rows
        if not (layout.by_length or layout.chunking):  # then no table is read
            groups, counts = rows.group_runs
            zeros = np.zeros_like(counts)
            return _Classes(counts, layout.pools[groups], zeros, zeros, partial(_at, rows.in_order))
        table, measures = self._table, layout.measure(self._table)
        spans_at: Callable[[Array], Spans] = partial(_at, rows.by_class)
        if layout.chunking:
            spans_at = layout.chunking.by_class(rows.table, rows.by_class)
        major = measures.major if layout.by_length else np.zeros_like(measures.major)
        return _Classes(table[:, -1], layout.pools[table[:, 0]], major, measures.minor, spans_at)

    @cached_property
    def _runs(self) -> tuple[Array, Array, Array]:
        """The pool, the major length and the number of slots of each run that is cut alike."""
        classes = self._classes
        order = np.flatnonzero(classes.counts)
        pools, major = classes.pools[order], classes.major[order]
        if not self._layout.in_order:
            by_length = _narrow_lexsort(major.max(initial=0) - major, pools)
            order, pools, major = order[by_length], pools[by_length], major[by_length]
        runs = changes(pools, major) if self._layout.max_tokens else changes(pools)
        edges = edges_of(classes.counts[order])[runs]
        if self._slots_left is not None:
            edges = self._slots_left.below(edges)
        return pools[runs[:-1]], major[runs[:-1]], np.diff(edges)

    @cached_property
    def _unshuffled_cuts(self) -> Cuts:
        return self._cuts(None)

    def _cuts(self, key: int | None) -> Cuts:
        layout, (pools, widths, counts) = self._layout, self._runs
        if layout.max_tokens is not None:
            return cut_by_tokens(pools, widths, counts, layout.max_tokens, layout.max_rows)
        assert layout.batch_size is not None
        return cut_by_rows(counts, layout.batch_size, layout.drop_last, key)


def _at(rows_at: Callable[[Array], Array], ordinals: Array) -> Spans:
    return Spans.whole(rows_at(ordinals))


class _Cells:
    """The order of a window's rows under one key."""

    def __init__(self, classes: _Classes, key: int | None) -> None:
        self.key, order = key, _by_length(classes, key)
        order = order[classes.counts[order] > 0]
        self._class_edges = edges_of(classes.counts[order])
        cells = changes(classes.pools[order], classes.major[order], classes.minor[order])
        self._cell_edges = self._class_edges[cells]
        self._cell_sizes = np.diff(self._cell_edges)
        self._first_ordinals = edges_of(classes.counts)[order]

    def ordinals(self, slots: Array) -> Array:
        """Return the ordinal, in the window's classes end to end, of the row in each slot."""
        run, within = locate(self._cell_edges, slots)
        if self.key is not None:
            within = permute(within, self._cell_sizes[run], keys_for(self.key, run))
        if len(self._cell_edges) < len(self._class_edges):
            run, within = locate(self._class_edges, self._cell_edges[run] + within)
        return np.asarray(self._first_ordinals[run] + within)


def _by_length(classes: _Classes, key: int | None) -> Array:
    """Return the classes by pool and falling major length.

    The minor length rises and falls in turn, so a batch that crosses from one major length to the
    next still holds similar rows.
    """
    span = int(np.abs(classes.minor).max(initial=0)) + 1
    minor = np.where(classes.major % 2, classes.minor, -classes.minor) + span
    jittered = minor
    if key is not None:
        jittered = minor + below(keys_for(key, classes.major * 2 * span + minor), _JITTER + 1)
    falling = classes.major.max(initial=0) - classes.major
    return _narrow_lexsort(minor, jittered, falling, classes.pools)


def _narrow_lexsort(*keys: Array) -> Array:
    """NumPy sorts narrow keys by radix, several times faster."""
    return np.lexsort([key.astype(np.min_scalar_type(key.max(initial=0))) for key in keys])


def _spread_in_halves(numbers: Array, size: int, key: int) -> Array:
    """Return the slot of each unit, in an order that has the even slots first, then the odd.

    Under any keys, half of all rows therefore come between a row and its return in the next pass.
    So a batch that takes the end of one pass and the start of the next has no row twice.
    """
    evens, slots = (size + 1) // 2, np.empty_like(numbers)
    for parity, count in enumerate([evens, size - evens]):
        if len(half := np.flatnonzero((numbers >= evens) == parity)):
            within = spread(numbers[half] - parity * evens, count, derive(key, parity))
            slots[half] = 2 * within + parity
    return slots
