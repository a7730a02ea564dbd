"""The layout in which each stored row, or each chunk of one, is a row of a batch.

It needs a window's class table alone. Classes of one pool and equal lengths make a cell, whatever
their corpus. The cells lie in order of length, and each is shuffled within itself.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from loaders.format.columns import Array
from loaders.plans.chunks import Chunking
from loaders.plans.cuts import Cuts, cut_by_rows, cut_by_tokens
from loaders.plans.even_order import in_halves, out_of_halves, spread, unspread
from loaders.plans.growth import CaseSlots
from loaders.plans.keys import Keys, below, keys_for, permute, unpermute
from loaders.plans.layout import Arrangement, Layout
from loaders.plans.runs import changes, edges_of, expand, locate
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

    def arrange(self, rows: WindowRows, slots_left: SlotsLeft | None) -> Arrangement:
        return _Padded(self, rows, slots_left)

    def given_of(self, table: Array) -> tuple[Array, Array]:
        rows = table.copy()
        rows[:, -1] = 1
        chunks = self.chunking.classes(rows) if self.chunking else rows
        tokens = self.measure(self.growth.mean(chunks) if self.growth else chunks).tokens
        by_chunk = (tokens * chunks[:, -1]).reshape(len(table), 2 if self.chunking else 1)
        return np.ones(len(table)), by_chunk.sum(axis=1)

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
        return self.by_row, self.max_tokens is None, self.is_spread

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
    cases: CaseSlots | None = None  # which then gives the spans


class _Padded(Arrangement):
    def __init__(self, layout: PaddedRows, rows: WindowRows, slots_left: SlotsLeft | None) -> None:
        super().__init__(rows)
        self._layout, self._slots_left = layout, slots_left
        self._last_order: _CellOrder | None = None

    @cached_property
    def length(self) -> int:
        if not self._layout.by_row:
            return self._unshuffled_cuts.batches
        return int(self._table()[:, -1].sum()) if self._layout.chunking else self.rows.count

    @property
    def size(self) -> int:
        return self.length if self._layout.by_row else self._unshuffled_cuts.size

    @cached_property
    def tokens(self) -> int:
        growth, table = self._layout.growth, self._table()
        counts = table[:, -1]
        if growth:
            table = growth.mean(table)
        tokens = int(self._layout.measure(table).tokens @ counts)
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
        if layout.is_spread:
            slots = in_halves(spread, slots, self.length, keys.of("halves"))
        ordinals = self._cell_order(keys).ordinals(slots)
        if (cases := self._cells.cases) is not None:
            return cases.spans(ordinals, keys), None
        return self._cells.spans_at(ordinals), None

    def slots_of(self, positions: Array, keys: Keys, start: int) -> Array:
        layout, rows = self._layout, self.rows
        is_by_class = not layout.in_order and (layout.by_length or layout.chunking)
        ordinals = rows.ordinals_of(positions, rows.by_class if is_by_class else rows.in_order)
        if not len(ordinals):
            return ordinals
        if layout.in_order:
            slots = expand(*self._chunk_stream.find(ordinals)) if layout.chunking else ordinals
        else:
            if layout.chunking:
                ordinals = layout.chunking.ordinals_of(rows.table, ordinals)
            if (cases := self._cells.cases) is not None:
                ordinals = cases.ordinals_of(ordinals, keys)
            slots = self._cell_order(keys).slots(ordinals)
        if layout.is_spread:
            slots = out_of_halves(unspread, slots, self.length, keys.of("halves"))
        return slots if self._slots_left is None else self._slots_left.below(slots)

    def _cell_order(self, keys: Keys) -> "_CellOrder":
        key = keys.of("rows") if self._layout.shuffle else None
        if self._layout.is_spread:
            key = keys.lasting("rows")
        if (order := self._last_order) is None or order.key != key:
            order = self._last_order = _CellOrder(self._cells, key)
        return order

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

    def _table(self) -> Array:
        """Return the class table of the batches' rows, which may be chunks of long texts."""
        chunking = self._layout.chunking
        return chunking.classes(self.rows.table) if chunking else self.rows.table

    def _classes(self) -> _Classes:
        """Measure the window's classes. The result is large, so only what it gives is kept."""
        layout, rows = self._layout, self.rows
        if not (layout.by_length or layout.chunking):  # then no table is read
            groups, counts = rows.group_runs
            zeros = np.zeros_like(counts)
            return _Classes(counts, layout.pools[groups], zeros, zeros, partial(_at, rows.in_order))
        table, cases = self._table(), None
        spans_at: Callable[[Array], Spans] = partial(_at, rows.by_class)
        if layout.chunking:
            spans_at = layout.chunking.by_class(rows.table, rows.by_class)
        if layout.growth and layout.by_length and not layout.by_row:
            cases = CaseSlots(layout.growth, table, spans_at)
            table = cases.table
        elif layout.growth:
            table = layout.growth.mean(table)
        measures, pools = layout.measure(table), layout.pools[table[:, 0]]
        major = measures.major if layout.by_length else np.zeros_like(measures.major)
        return _Classes(table[:, -1], pools, major, measures.minor, spans_at, cases)

    @cached_property
    def _cells(self) -> "_Cells":
        return _Cells(self._classes())

    @cached_property
    def _runs(self) -> tuple[Array, Array, Array]:
        """The pool, the major length and the number of slots of each run that is cut alike."""
        if self._layout.in_order:
            classes = self._classes()
            filled = np.flatnonzero(classes.counts)
            pools, major = classes.pools[filled], classes.major[filled]
            edges = edges_of(classes.counts[filled])
        else:
            pools, major, edges = self._cells.pools, self._cells.major, self._cells.edges
        runs = changes(pools, major) if self._layout.max_tokens else changes(pools)
        edges = edges[runs]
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
    """A window's classes, joined in cells that lie by pool and falling major length.

    A table has each class once for each segment, so it is sorted only once, and keys move cells.
    """

    def __init__(self, classes: _Classes) -> None:
        self.spans_at, self.cases = classes.spans_at, classes.cases
        counts, major = classes.counts, classes.major
        minor = classes.minor - classes.minor.min(initial=0)
        order = _narrow_lexsort(minor, major.max(initial=0) - major, classes.pools)
        if not counts.all():
            order = order[counts[order] > 0]
        firsts = changes(*(_narrowed(x).take(order) for x in (classes.pools, major, minor)))
        self._class_edges = edges_of(counts.take(order))
        self._first_ordinals = edges_of(counts).take(order)
        self.edges = self._class_edges[firsts]  # [cells + 1]
        self.pools, self.major, self.minor = (
            x[order[firsts[:-1]]] for x in (classes.pools, major, classes.minor)
        )
        self.minor_span = int(np.abs(classes.minor).max(initial=0)) + 1

    def ordinals(self, cells: Array, within: Array) -> Array:
        """Return the ordinals, in the window's classes end to end, of some rows of these cells."""
        if len(self.edges) < len(self._class_edges):
            cells, within = locate(self._class_edges, self.edges.take(cells) + within)
        return np.asarray(self._first_ordinals.take(cells) + within)

    def find(self, ordinals: Array) -> tuple[Array, Array]:
        """Undo `ordinals`: return each one's cell, and its number within that."""
        first_ordinals, first_slots = self._by_ordinal
        classes, within = locate(first_ordinals, ordinals)
        return locate(self.edges, first_slots[classes] + within)

    @cached_property
    def _by_ordinal(self) -> tuple[Array, Array]:
        order = self._first_ordinals.argsort()
        return self._first_ordinals[order], self._class_edges[order]


class _CellOrder:
    """The order of a window's rows under one key.

    The minor length rises and falls in turn, so a batch that crosses from one major length to the
    next still holds similar rows.
    """

    def __init__(self, cells: _Cells, key: int | None) -> None:
        self.key, self._cells, span = key, cells, cells.minor_span
        jittered = minor = np.where(cells.major % 2, cells.minor, -cells.minor) + span
        if key is not None:
            jittered = minor + below(keys_for(key, cells.major * 2 * span + minor), _JITTER + 1)
        falling = cells.major.max(initial=0) - cells.major
        self._order = _narrow_lexsort(minor, jittered, falling, cells.pools)
        self._sizes = np.diff(cells.edges)[self._order]
        self._edges = edges_of(self._sizes)
        self._keys = None if key is None else keys_for(key, np.arange(len(self._order)))

    def ordinals(self, slots: Array) -> Array:
        """Return the ordinal of the row in each slot."""
        run, within = locate(self._edges, slots)
        if self._keys is not None:
            within = permute(within, self._sizes.take(run), self._keys.take(run))
        return self._cells.ordinals(self._order.take(run), within)

    def slots(self, ordinals: Array) -> Array:
        """Return the slot of the row at each ordinal."""
        cells, within = self._cells.find(ordinals)
        run = self._order.argsort()[cells]
        if self._keys is not None:
            within = unpermute(within, self._sizes[run], self._keys[run])
        return np.asarray(self._edges[run] + within)


def _narrow_lexsort(*keys: Array) -> Array:
    """NumPy sorts narrow keys by radix, several times faster. A key that is all 0 is left out."""
    deciding = [key for key in map(_narrowed, keys) if key.any()]
    return np.lexsort(deciding) if deciding else np.arange(len(keys[0]))


def _narrowed(values: Array) -> Array:
    return values.astype(np.min_scalar_type(values.max(initial=0)), copy=False)
