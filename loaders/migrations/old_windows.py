"""The windows and keys with which formats 1 and 2 laid out an epoch.

The layouts themselves are today's. What differs is the keys, that a split in one piece was one
window, that sampled rows were drawn within windows, and that a change of options listed all that
was left of its epoch as a view of its own.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from loaders.format.columns import Array
from loaders.migrations.old_sampling import drawn_by_class, draws_before
from loaders.plans.dealing import arrange
from loaders.plans.keys import Keys, derive, keys_for, permute
from loaders.plans.layout import Layout
from loaders.plans.padded_rows import PaddedRows
from loaders.plans.runs import edges_of, expand, numbered
from loaders.plans.window_rows import Extent, ListedRows, SourceRows, WindowRows
from loaders.plans.windows import Window
from loaders.views.view import View

Rows = TypeVar("Rows", bound=WindowRows)


@dataclass(frozen=True)
class OldKeys(Keys):
    is_flat: bool = False
    has_chunks: bool = False

    def of(self, use: str) -> int:
        seed, epoch, window = self.seed, self.epoch, self.window
        if use == "packs":
            return derive(seed, epoch, use, window)
        if use == "starts":
            return derive(seed, epoch, "windows")
        if use == "documents":
            key = derive(seed, epoch, use)
            return key if self.is_flat else derive(key, "window", window)
        if self.has_chunks or not self.is_flat:
            seed = derive(seed, "window", window)
        return derive(seed, epoch, use)

    def lasting(self, use: str) -> int:
        return replace(self, epoch=0).of(use)


@dataclass(frozen=True, eq=False)
class Texts:
    """The view that a change of options left, in ascending order. Each array is [texts]."""

    positions: Array  # in the split
    skips: Array | None = None  # unless all are whole: where each starts in its row
    lengths: Array | None = None


@dataclass(frozen=True, eq=False)
class OldWindow(Window):
    texts: Texts | None = None  # if its rows are of such a view, and are numbered as there
    is_by_class: bool = False  # rows are shuffled from their order by class

    def rows(self, source: SourceRows, extent: Extent) -> WindowRows:
        if self.texts:
            return self.listed(source, extent)
        return self._reordered(super().rows(source, extent))

    def listed(self, source: SourceRows, extent: Extent) -> ListedRows:
        return self._reordered(
            self._of_texts(source, extent) if self.texts else super().listed(source, extent)
        )

    def _reordered(self, rows: Rows) -> Rows:
        if self.is_by_class:
            vars(rows)["in_order"] = rows.by_class
        return rows

    def _of_texts(self, source: SourceRows, extent: Extent) -> ListedRows:
        assert self.texts
        texts, split = self.texts, source.split
        parts = split.parts.holding(split.stored(texts.positions))
        members = [np.flatnonzero(parts == part) for part in self.parts]
        numbers = np.concatenate(members)
        if texts.lengths is None:
            lengths = np.column_stack(source.sides(texts.positions[numbers]))
        else:
            lengths = texts.lengths[numbers, None]
        counts, groups = np.array(list(map(len, members))), split.parts.groups[self.parts]
        used = extent.used(*lengths.T)
        rows = ListedRows(split, numbers, counts, groups, lengths, used, self.is_scattered)
        # A part of a text drew its random start by its number, and a whole one by its stored row.
        names = numbers if texts.lengths is not None else split.stored(texts.positions[numbers])
        vars(rows)["stored"] = names.take
        return rows


@dataclass(frozen=True, eq=False)
class DrawnWindow(Window):
    """Each of its parts is a visit that draws some rows. A part may be visited several times."""

    before: Array | None = None  # [visits]: the rows that its part has given before, in any epoch
    counts: Array | None = None  # [visits]
    seed: int = 0
    by_length: bool = False

    @property
    def is_whole(self) -> bool:
        return False

    def rows(self, source: SourceRows, extent: Extent) -> ListedRows:
        assert self.before is not None and self.counts is not None
        is_flat, key = source.split.rows.segments.is_resident, derive(self.seed, "turns")
        tables, positions, first_class = [], [], 0
        for part, before, count in zip(
            self.parts, self.before.tolist(), self.counts.tolist(), strict=True
        ):
            rows = Window(0, np.array([part])).rows(source, extent)
            table = rows.table.copy()
            sizes = table[:, -1].copy() if self.by_length else np.array([rows.count])
            firsts = drawn_by_class(sizes, before)
            drawn, numbers = drawn_by_class(sizes, before + count) - firsts, np.arange(len(sizes))
            keys = keys_for(key, first_class + numbers)
            if not is_flat:
                keys = keys_for(keys_for(key, np.array([part])), numbers)
            of_row = sizes.repeat(drawn)
            ordinals = permute(expand(firsts, drawn) % of_row, of_row, keys.repeat(drawn))
            at = rows.by_class if self.by_length or is_flat else rows.in_order
            positions.append(
                at(edges_of(sizes)[:-1].repeat(drawn) + ordinals) if count else ordinals
            )
            table[:, -1] = drawn if self.by_length else 0
            tables.append(table)
            first_class += len(sizes)
        listed, groups = np.concatenate(positions), source.split.parts.groups[self.parts]
        lengths = np.column_stack(source.sides(listed))
        found = ListedRows(
            source.split, listed, self.counts, groups, lengths, extent.used(*lengths.T)
        )
        vars(found)["_classified"] = np.concatenate(tables), np.arange(len(listed))
        return found


@dataclass(frozen=True)
class OldDeal:
    """How one epoch's parts were dealt into windows."""

    split: View
    layout: Layout
    window_mb: float
    seed: int
    epoch: int
    dealt_in: int  # the epoch whose key deals them

    @cached_property
    def keys(self) -> Keys:
        has_chunks = isinstance(self.layout, PaddedRows) and self.layout.chunking is not None
        return OldKeys(self.seed, self.epoch, 0, self.split.rows.segments.is_resident, has_chunks)

    def windows(self, texts: Texts | None) -> list[Window]:
        split, layout = self.split, self.layout
        parts = np.arange(len(split.parts))
        if texts:
            parts = np.unique(split.parts.holding(split.stored(texts.positions)))
        is_flat = split.rows.segments.is_resident
        order = split.parts.in_view_order() if layout.in_order else None
        is_padded = isinstance(layout, PaddedRows)
        if not len(parts):
            return []
        # Batches in file order were cut without regard to windows.
        if layout.in_order and (is_flat or order is None or not layout.by_row):
            return [OldWindow(0, parts, is_scattered=True, texts=texts)]
        if is_flat:
            is_by_class = isinstance(layout, PaddedRows) and not layout.by_length
            return [OldWindow(0, parts, not is_padded, texts=texts, is_by_class=is_by_class)]
        if order is not None:
            parts = order[np.isin(order, parts)]
        return [OldWindow(n, parts[x], texts=texts) for n, x in enumerate(self._arranged(parts))]

    def drawn_windows(self, quotas: Array, epoch: int) -> list[Window]:
        """Return the windows of an epoch in which each group gives so many rows."""
        assert isinstance(self.layout, PaddedRows)
        groups, sizes = self.split.parts.groups, self.split.parts.counts
        before = draws_before(epoch, groups, sizes, quotas)
        counts = draws_before(epoch + 1, groups, sizes, quotas) - before
        parts, windows = np.arange(len(sizes)), [np.arange(len(sizes))]
        if not self.split.rows.segments.is_resident:
            times = -(-counts // sizes)
            parts, visit = parts.repeat(times), numbered(times)
            low, high = (counts[parts] * n // times[parts] for n in (visit, visit + 1))
            before, counts, windows = before[parts] + low, high - low, self._arranged(parts)
        by_length = self.layout.by_length
        return [
            DrawnWindow(
                n, parts[x], before=before[x], counts=counts[x], seed=self.seed, by_length=by_length
            )
            for n, x in enumerate(windows)
            if counts[x].any()
        ]

    def _arranged(self, parts: Array) -> list[Array]:
        key = derive(self.seed, self.dealt_in, "segments") if self.layout.shuffle else None
        all_parts = self.split.parts
        return arrange(
            all_parts.groups[parts], all_parts.sizes[parts], int(self.window_mb * 2**20), key
        )
