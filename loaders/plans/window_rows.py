"""The rows of one window, as a layout reads them: a class table, and the rows at given ordinals."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loaders.format.columns import Array
from loaders.format.rows import classify
from loaders.format.run_index import RunIndex
from loaders.format.segments import SegmentedRows
from loaders.plans.runs import changes, edges_of, expand
from loaders.plans.spans import Spans
from loaders.views.view import View

_NONE = np.empty(0, np.int64)


@dataclass(frozen=True)
class Extent:
    """The places that a loader gives a row: its ids, and any BOS and EOS that spans count."""

    whole: Callable[..., Array]  # from each side's stored lengths to a row's places
    has_bos: bool = False  # place 0 is BOS
    limit: int | None = None  # later places are never used
    overlap: int = 0  # so many places at the start of a later span are only context
    is_divisible: bool = False  # a part of a row makes sense by itself

    def used(self, *sides: Array) -> Array:
        places = self.whole(*sides)
        return places if self.limit is None else np.minimum(places, self.limit)

    def offsets(self, spans: Spans, sides: list[Array]) -> tuple[Array, Array]:
        """Return where spans start and end among their rows' stored ids, all sides end to end."""
        ids = np.sum([side.clip(0) for side in sides], axis=0)
        ends = np.minimum(spans.starts + spans.lengths, self.used(*sides))
        offsets = np.array([spans.starts, ends]) - self.has_bos
        if len(sides) > 1:  # EOS follows a source, unless that is missing
            offsets -= (offsets > sides[0]) & (sides[0] >= 0)
        offsets = offsets.clip(0, ids)
        return offsets[0], np.where(ends < self.whole(*sides), offsets[1], ids)


@dataclass(frozen=True, eq=False)
class UsableRows:
    """The rows of a split that fit a loader's length limit and have a label."""

    view: View
    positions: Array | None = None  # of the view's rows in the split, unless it has them all

    def in_split(self, positions: Array) -> Array:
        """Return the positions in the split of the rows at these positions in the view."""
        return positions if self.positions is None else self.positions[positions]


@dataclass(frozen=True, eq=False)
class SourceRows:
    """Where a source's windows read their rows."""

    split: View
    usable: UsableRows
    columns: SegmentedRows  # the split's, through the reader that holds this source's window

    def sides(self, positions: Array) -> list[Array]:
        """Return each side's stored lengths."""
        stored = self.split.stored(positions)
        return [self.columns.ids[side].lengths(stored) for side in self.split.columns]


class WindowRows(ABC):
    """A window knows its rows by numbers of its own, which `resolved` makes positions.

    An ordinal is a row's number in one of two orders, from 0 up to `count`.
    """

    is_rest = False  # it holds what a change of options found left
    _last_found: tuple[Array, str, Array] | None = None  # each pass asks for the same ordinals

    @property
    @abstractmethod
    def count(self) -> int: ...

    @property
    @abstractmethod
    def group_runs(self) -> tuple[Array, Array]:
        """The group and the number of rows of each run, for the rows in their order."""

    @property
    @abstractmethod
    def table(self) -> Array:
        """[classes, sides + 2]: the group, each side's length, and the number of rows.

        A class may come once for each segment.
        """

    @abstractmethod
    def in_order(self, ordinals: Array) -> Array:
        """Return the rows at these ordinals in the order of the view."""

    @abstractmethod
    def by_class(self, ordinals: Array) -> Array:
        """Return the rows at these ordinals in the order of `table`."""

    @abstractmethod
    def sides(self, rows: Array) -> list[Array]:
        """Return each side's lengths."""

    @abstractmethod
    def stored(self, rows: Array) -> Array:
        """Return the rows' numbers in the stored split."""

    @abstractmethod
    def resolved(self, spans: Spans) -> Spans:
        """Return these spans as spans of whole rows, named by their positions in the split."""

    def ordinals_of(self, positions: Array, rows_at: Callable[[Array], Array]) -> Array:
        """Return the ordinals at which `in_order` or `by_class` has these rows of the split."""
        if (last := self._last_found) and last[0] is positions and last[1] == rows_at.__name__:
            return last[2]
        if len(ordinals := self._ordinals_near(positions)):
            rows = self.resolved(Spans.whole(rows_at(ordinals))).rows
            ordinals = ordinals[np.isin(rows, positions)]
        self._last_found = positions, rows_at.__name__, ordinals
        return ordinals

    def _ordinals_near(self, positions: Array) -> Array:
        return np.arange(self.count)

    def used_places(self, rows: Array, extent: Extent) -> Array:
        """Return the places that are used of the whole stored row of each."""
        return extent.used(*self.sides(rows))

    def text_tokens(self) -> int:
        """Return the ids of all rows, which have one side."""
        return int(self.table[:, 1] @ self.table[:, -1])


class StoredRows(WindowRows):
    """All usable rows of some parts of a split. A row's number is its position in the split."""

    def __init__(self, source: SourceRows, parts: Array, is_scattered: bool) -> None:
        self._source, self._is_scattered = source, is_scattered
        self._usable = usable = source.usable.view.parts
        if source.usable.positions is not None:
            segments = source.split.parts.segments[parts]
            parts = usable.segments.searchsorted(segments[np.isin(segments, usable.segments)])
        self._parts, self._counts = parts, usable.counts[parts]

    @cached_property
    def count(self) -> int:
        return int(self._counts.sum())

    @cached_property
    def group_runs(self) -> tuple[Array, Array]:
        if not self._is_scattered:
            return self._usable.groups[self._parts], self._counts
        view = self._source.usable.view
        return _runs(view.group_of(view.stored(np.arange(len(view)))))

    @property
    def table(self) -> Array:
        return self._narrow_table.astype(np.int64)

    @cached_property
    def _narrow_table(self) -> Array:
        """The table in the smallest signed type that holds it, as each process keeps its own."""
        empty = np.empty((0, 2 + len(self._source.split.columns)), np.int64)
        table = np.concatenate([empty, *self._usable.tables(self._parts)])
        return table.astype(np.min_scalar_type(-1 - int(table.max(initial=0))))

    def text_tokens(self) -> int:
        """The manifest has the tokens of a whole segment, so no file is read for those."""
        usable, is_whole = self._usable, self._usable.is_whole[self._parts]
        listed = usable.rows.segments.tokens[usable.segments[self._parts[is_whole]]].sum()
        tables = usable.tables(self._parts[~is_whole]) if not is_whole.all() else []
        return int(listed + sum(table[:, 1] @ table[:, -1] for table in tables))

    def in_order(self, ordinals: Array) -> Array:
        if self._is_scattered:
            return self._source.usable.in_split(ordinals)
        return self._positions(*self._locate(ordinals))

    def by_class(self, ordinals: Array) -> Array:
        which, within = self._locate(ordinals)
        firsts, listed = self._orders
        indices, order = firsts.take(which) + within, self._source.columns.order
        if not len(listed):
            return self._positions(which, order[indices])
        is_whole = np.broadcast_to(self._usable.is_whole[self._parts].take(which), ordinals.shape)
        within = listed.take(indices, mode="clip")
        if is_whole.any():
            within[is_whole] = order[indices[is_whole]]
        return self._positions(which, within)

    def sides(self, rows: Array) -> list[Array]:
        return self._source.sides(rows)

    def stored(self, rows: Array) -> Array:
        return self._source.split.stored(rows)

    def resolved(self, spans: Spans) -> Spans:
        return spans

    def _ordinals_near(self, positions: Array) -> Array:
        """Both orders go part by part, so only the parts that hold the rows are looked at."""
        if self._is_scattered:
            return super()._ordinals_near(positions)
        segments = self._usable.rows.segments.number_of(self.stored(positions))
        is_near = np.isin(self._usable.segments[self._parts], segments)
        return expand(edges_of(self._counts)[:-1][is_near], self._counts[is_near])

    def _locate(self, ordinals: Array) -> tuple[Array, Array]:
        """Return which of the window's parts holds each ordinal, and how far into it that lies."""
        if len(self._parts) == 1:
            return np.zeros(1, np.int64), ordinals
        return self._index.locate(ordinals)

    @cached_property
    def _index(self) -> RunIndex:
        return RunIndex(edges_of(self._counts)[:-1])

    @cached_property
    def _orders(self) -> tuple[Array, Array]:
        """Where each part's order by class starts, and the orders that no segment stores."""
        usable, is_whole = self._usable, self._usable.is_whole[self._parts]
        orders = [usable.classified(part)[1] for part in self._parts[~is_whole]]
        listed = np.concatenate([_NONE, *(order for order in orders if order is not None)])
        in_split = usable.rows.segments.edges[usable.segments[self._parts]]
        return np.where(is_whole, in_split, edges_of(self._counts * ~is_whole)[:-1]), listed

    def _positions(self, which: Array, within: Array) -> Array:
        return self._source.usable.in_split(self._usable.positions(self._parts.take(which), within))


@dataclass(eq=False)
class ListedRows(WindowRows):
    """Rows or parts of rows that are listed in memory. A row's number is its index in the list.

    A part of a row has the lengths of a whole row that would take as many places.
    """

    split: View
    positions: Array  # [rows] in the split, part by part
    part_counts: Array  # [parts]: the rows of each
    part_groups: Array  # [parts]
    lengths: Array  # [rows, sides]
    used: Array  # [rows]: the places that are used of each one's whole row
    is_scattered: bool = False
    is_rest: bool = False
    parts_of_rows: Spans | None = None  # where each lies in its row, unless all are whole
    left_out: int = 0  # the places of the parts that could not stand by themselves

    @property
    def count(self) -> int:
        return len(self.positions)

    @cached_property
    def group_runs(self) -> tuple[Array, Array]:
        if not self.is_scattered:
            return self.part_groups, self.part_counts
        return _runs(self.part_groups.repeat(self.part_counts)[self._view_order])

    @property
    def table(self) -> Array:
        return self._classified[0]

    def in_order(self, ordinals: Array) -> Array:
        return self._view_order[ordinals] if self.is_scattered else ordinals

    def by_class(self, ordinals: Array) -> Array:
        return self._classified[1][ordinals]

    def sides(self, rows: Array) -> list[Array]:
        return list(self.lengths[rows].T)

    def used_places(self, rows: Array, extent: Extent) -> Array:
        return self.used[rows]

    def stored(self, rows: Array) -> Array:
        return self.split.stored(self.positions[rows])

    def resolved(self, spans: Spans) -> Spans:
        rows, parts = spans.rows, self.parts_of_rows
        if parts is None:
            return spans.of_rows(self.positions[rows])
        lengths = np.minimum(spans.lengths, parts.lengths[rows] - spans.starts)
        starts = parts.starts[rows] + spans.starts
        return Spans(self.positions[rows], starts, lengths, spans.counts, spans.chances)

    @cached_property
    def _view_order(self) -> Array:
        return self.positions.argsort(kind="stable")

    @cached_property
    def _classified(self) -> tuple[Array, Array]:
        least = int(self.lengths.min(initial=0))  # `classify` takes no length far below 0
        parts = np.arange(len(self.part_counts)).repeat(self.part_counts)
        table, order = classify(parts, [side - least for side in self.lengths.T])
        table[:, 0] = self.part_groups[table[:, 0]]
        table[:, 1:-1] += least
        return table, order


def _runs(groups: Array) -> tuple[Array, Array]:
    edges = changes(groups)
    return groups[edges[:-1]], np.diff(edges)
