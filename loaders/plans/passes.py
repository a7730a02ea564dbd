"""A pass over a source: its windows end to end, under one layout.

Windows are laid out only as far as they are asked for. A pass's counts hold in every epoch, and
the keys that its methods take decide the order within each window.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import Keys
from loaders.plans.layout import Arrangement, Layout
from loaders.plans.runs import NEVER, LazyEdges, edges_of, equal_runs, expand, locate
from loaders.plans.spans import Spans
from loaders.plans.window_rows import ListedRows, SourceRows
from loaders.plans.windows import Portion, Window

# For each of some batches: how many of its first rows to leave out, and the most to go up to.
RowLimits = tuple[Array, Array]


class Pass:
    """`kept_apart` is the number of units that one batch may take of this pass and the next."""

    def __init__(
        self, source: SourceRows, layout: Layout, windows: Sequence[Window], kept_apart: int = 0
    ) -> None:
        self.source, self.layout, self.windows = source, layout, windows
        self._kept_apart = kept_apart
        self.arrangement = arranged = lru_cache(3)(partial(_arranged, source, layout, windows))
        self.edges = LazyEdges(len(windows), lambda window: arranged(window).length)
        self._row_edges = LazyEdges(len(windows), lambda window: arranged(window).size)

    def __len__(self) -> int:
        return self.count_up_to(NEVER)

    def count_up_to(self, wanted: int) -> int:
        """Return a number of units that the pass has: at least `wanted`, or else all of them."""
        step = self.layout.step
        return int(self.edges.past(min(wanted * step, NEVER) - 1)[-1]) // step

    def first_unit(self, window: int) -> int:
        """Return the first unit that starts in this window or a later one."""
        return -(-self.edges.start(window) // self.layout.step)

    def windows_of(self, units: Array) -> tuple[Array, Array]:
        """Return the first and the last window that each unit reads."""
        offsets, reach = units * self.layout.step, self.layout.reach
        first = self.edges.run_of(offsets)
        return first, first if reach == 1 else self.edges.run_of(offsets + reach - 1)

    def keys_of(self, window: int, keys: Keys) -> Keys:
        keys, number = self.own_keys(keys), self.windows[window].number
        return keys if keys.window == number else replace(keys, window=number)

    def own_keys(self, keys: Keys) -> Keys:
        """Return an epoch's keys, with what it takes to keep this pass's rows apart."""
        if not self._kept_apart:
            return keys
        enough = 2 * self._kept_apart + 4  # a unit or two lie between the halves
        return replace(keys, in_halves=True, is_lasting=self.count_up_to(enough) < enough)

    @cached_property
    def token_edges(self) -> Array:
        """[windows + 1]: the tokens before each window, and then those of all."""
        tokens = [self.arrangement(window).tokens for window in range(len(self.windows))]
        return edges_of(np.array(tokens, np.int64))

    @property
    def tokens(self) -> int:
        if self.layout.unit_tokens is not None:
            return len(self) * self.layout.unit_tokens
        return int(self.token_edges[-1])

    # The rows of its units.

    def sizes(self, units: Array, keys: Keys) -> Array:
        """Return the number of rows in each unit."""
        sizes = np.empty_like(units)
        for window, run in equal_runs(self.windows_of(units)[0]):
            sizes[run] = self._slots(window, units[run], keys)[1]
        return sizes

    def spans(
        self, units: Array, limits: RowLimits | None, keys: Keys
    ) -> Iterator[tuple[Spans, Array, Array]]:
        """Yield, run by run, the units' spans, each row's `index`, and each unit's rows."""
        runs: Iterable[tuple[int, slice]] = [(0, slice(None))]
        if len(self.windows) > 1:
            first, last = self.windows_of(units)
            runs = equal_runs(2 * first + (last > first))
        for code, run in runs:  # a code is twice the window, plus 1 if the unit reads the next too
            window, runs_on = divmod(code, 2)
            if runs_on:
                yield from (self._running_on(window, unit, keys) for unit in units[run].tolist())
                continue
            slots, sizes = self._slots(window, units[run], keys)
            if limits is not None:
                skips, ends = limits[0][run], limits[1][run]
                slots, sizes = slots + skips, np.minimum(sizes, ends) - skips
            if not self.layout.by_row:
                slots = expand(slots, sizes)
            yield *self._spans(window, slots, keys), sizes

    def units_of(self, window: int, positions: Array, keys: Keys) -> tuple[Array, Array]:
        """Return units that may hold these rows of a window, and which row of each unit that is."""
        arrangement, keys = self.arrangement(window), self.keys_of(window, keys)
        slots, first = np.empty(0, np.int64), self.first_unit(window)
        if arrangement.length:
            slots = np.unique(arrangement.slots_of(positions, keys, self.edges.start(window)))
        if self.layout.by_row or not len(slots):
            return first + slots, np.zeros_like(slots)
        firsts, sizes = arrangement.slots(np.arange(arrangement.length), keys)
        order = firsts.argsort()
        found, rows = locate(firsts[order], slots)
        is_in_unit = (found >= 0) & (rows < sizes[order[found]])  # `drop_last` leaves gaps
        return first + order[found[is_in_unit]], rows[is_in_unit]

    def _slots(self, window: int, units: Array, keys: Keys) -> tuple[Array, Array]:
        within = units - self.first_unit(window)
        return self.arrangement(window).slots(within, self.keys_of(window, keys))

    def _spans(self, window: int, slots: Array, keys: Keys) -> tuple[Spans, Array]:
        arrangement, start = self.arrangement(window), self.edges.start(window)
        spans, index = arrangement.spans(slots, self.keys_of(window, keys), start)
        spans = arrangement.rows.resolved(spans)
        return spans, spans.rows if index is None else index

    def _running_on(self, window: int, unit: int, keys: Keys) -> tuple[Spans, Array, Array]:
        """Return a window's last unit, filled up with the start of the windows after it."""
        start, index = self._spans(window, np.array([unit - self.first_unit(window)]), keys)
        pieces, missing = [replace(start, counts=None)], self.layout.reach - start.lengths.sum()
        while missing > 0:
            window += 1
            if (arrangement := self.arrangement(window)).length:
                head = arrangement.head(int(missing), self.keys_of(window, keys))
                pieces.append(arrangement.rows.resolved(head))
                missing -= head.lengths.sum()
        spans = Spans.joined(pieces)
        return replace(spans, counts=np.array([len(spans.rows)])), index, np.ones(1, np.int64)

    # Counting in rows, where a unit may be a batch.

    def rows_before_window(self, window: int) -> int:
        return self.first_unit(window) if self.layout.by_row else self._row_edges.start(window)

    @property
    def rows(self) -> int:
        return len(self) if self.layout.by_row else self._row_edges.start(len(self.windows))

    def rows_before(self, unit: int, keys: Keys) -> int:
        if self.layout.by_row or not unit:
            return unit
        window = int(self.edges.run_of(np.array([unit - 1]))[0])
        taken = self.sizes(np.arange(self.first_unit(window), unit), keys)
        return self._row_edges.start(window) + int(taken.sum())

    def locate_row(self, row: int, keys: Keys) -> tuple[int, int]:
        """Return the unit that holds one of the pass's rows, and the rows before it there."""
        if self.layout.by_row or not row:
            return row, 0
        window = int(self._row_edges.run_of(np.array([row]))[0])
        units = np.arange(self.first_unit(window), self.first_unit(window + 1))
        edges = self._row_edges.start(window) + edges_of(self._slots(window, units, keys)[1])
        within = int(edges.searchsorted(row, "right")) - 1
        return int(units[within]), row - int(edges[within])

    def left_out(self) -> int:
        """Return the tokens that a change found left, and that fit no row of this layout."""
        begun = [n for n, x in enumerate(self.windows) if x.left or isinstance(x, Portion)]
        unfit = 0
        for number in begun:
            self.edges.start(number + 1)  # it is counted while it is at hand
            arrangement = self.arrangement(number)
            assert isinstance(arrangement.rows, ListedRows)
            unfit += arrangement.rows.left_out + arrangement.left_out
        length = int(self.edges.past(NEVER)[-1]) if begun and self.layout.reach > 1 else 0
        return unfit + length % self.layout.step


def _arranged(
    source: SourceRows, layout: Layout, windows: Sequence[Window], number: int
) -> Arrangement:
    return layout.arrange(windows[number].rows(source, layout.extent), windows[number].slots_left)
