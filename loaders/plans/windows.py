"""A window: some parts of a split, or what a run has left of them. It knows nothing of options."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from loaders.format.columns import Array
from loaders.plans.dealing import arrange
from loaders.plans.runs import equal_runs
from loaders.plans.slots_left import SlotsLeft
from loaders.plans.spans import TO_THE_END, Spans
from loaders.plans.window_rows import Extent, ListedRows, SourceRows, StoredRows, WindowRows
from loaders.views.view import View

_FROM_BOS = -1


@dataclass(frozen=True, eq=False)
class RowsLeft:
    """What is still to come of a part's rows. Each array is [stretches].

    The first id of a row is at 0, its BOS at -1 and its EOS after its last id. So the stretches
    mean the same under any options. A whole row runs from -1 to TO_THE_END.
    """

    positions: Array
    starts: Array
    ends: Array


@dataclass(frozen=True, eq=False)
class Window:
    number: int  # in its pass. It decides the window's keys
    parts: Array  # of the split
    is_scattered: bool = False  # its rows are all the view's, and go to and fro among segments
    left: Mapping[int, RowsLeft] = field(default_factory=dict)  # for the parts that were begun
    slots_left: SlotsLeft | None = None  # if a change of budget found some slots taken

    @property
    def is_whole(self) -> bool:
        """Whether it gives each row of its parts once."""
        return not self.left and self.slots_left is None

    def only(self, parts: Array) -> "Window":
        """Return the window of these of its parts."""
        left = {part: self.left[part] for part in parts.tolist() if part in self.left}
        return Window(self.number, parts, left=left)

    def in_memory(self) -> "Window":
        """Return the window with all that it has left in `left`."""
        return self

    def rows(self, source: SourceRows, extent: Extent) -> WindowRows:
        if self.left:
            return self.listed(source, extent)
        return StoredRows(source, self.parts, self.is_scattered)

    def listed(self, source: SourceRows, extent: Extent) -> ListedRows:
        """Return `rows` in memory, in the same orders. It reads one segment after another."""
        parts = [self._listed_part(source, extent, part) for part in self.parts.tolist()]
        spans = Spans.joined([part.spans for part in parts])
        return ListedRows(
            source.split,
            spans.rows,
            np.array([len(part.used) for part in parts]),
            source.split.parts.groups[self.parts],
            np.concatenate([part.lengths for part in parts]),
            np.concatenate([part.used for part in parts]),
            self.is_scattered,
            is_rest=bool(self.left),
            parts_of_rows=spans if (spans.lengths < TO_THE_END).any() else None,
            left_out=sum(part.left_out for part in parts),
        )

    def _listed_part(self, source: SourceRows, extent: Extent, part: int) -> "_ListedPart":
        left = self.left.get(part) or _whole_part(source.split, part)
        positions, starts, ends = left.positions, left.starts, left.ends
        if (usable := source.usable.positions) is not None:
            is_usable = usable.searchsorted(positions) < usable.searchsorted(positions, "right")
            positions, starts, ends = positions[is_usable], starts[is_usable], ends[is_usable]
        lengths = np.empty((0, len(source.split.columns)), np.int64)
        if len(positions):
            lengths = np.column_stack(source.sides(positions))
        used, is_whole = extent.used(*lengths.T), (starts == _FROM_BOS) & (ends == TO_THE_END)
        if is_whole.all():
            return _ListedPart(Spans.whole(positions), lengths, used, 0)

        starts = (starts + extent.has_bos).clip(0, used)
        ends = (ends + extent.has_bos).clip(0, used)
        is_kept = is_whole | ((ends > starts) & extent.is_divisible)
        left_out = int((ends - starts)[~is_kept].sum())
        starts = (starts - extent.overlap).clip(0)
        is_kept &= is_whole | (ends - starts > extent.overlap)
        lengths[:, -1] -= np.where(is_whole, 0, extent.whole(*lengths.T) - (ends - starts))
        spans = Spans(positions, starts, np.where(is_whole, TO_THE_END, ends - starts))
        return _ListedPart(spans[is_kept], lengths[is_kept], used[is_kept], left_out)


@dataclass(frozen=True, eq=False, kw_only=True)
class Portion(Window):
    """Some of what a change found left of a large window. It is listed only while it is in use."""

    listing: Callable[[], Window]

    @property
    def is_whole(self) -> bool:
        return False

    def in_memory(self) -> Window:
        return self.listing()

    def rows(self, source: SourceRows, extent: Extent) -> WindowRows:
        return self.listed(source, extent)

    def listed(self, source: SourceRows, extent: Extent) -> ListedRows:
        return self.listing().listed(source, extent)


class _ListedPart(NamedTuple):
    """One part's share of the fields of `ListedRows`."""

    spans: Spans
    lengths: Array
    used: Array
    left_out: int


def _whole_part(split: View, part: int) -> RowsLeft:
    positions = split.parts.all_positions(part)
    count = len(positions)
    return RowsLeft(positions, np.full(count, _FROM_BOS), np.full(count, TO_THE_END))


def rows_left(split: View, spans: Spans, used: Array, extent: Extent) -> dict[int, RowsLeft]:
    """Return these spans by part. `used` has the places of each span's whole row.

    Their context is taken off, and those that then touch are joined.
    """
    parts = split.parts.holding(split.stored(spans.rows))
    order = np.lexsort([spans.starts, spans.rows, parts])
    positions, starts, used = spans.rows[order], spans.starts[order], used[order]
    ends = starts + spans.lengths[order]
    ends = np.where(ends >= used, TO_THE_END, ends - extent.has_bos)
    starts = np.where(starts > 0, starts + extent.overlap - extent.has_bos, _FROM_BOS)

    is_first = np.ones(len(order), bool)
    is_first[1:] = (positions[1:] != positions[:-1]) | (starts[1:] != ends[:-1])
    positions, starts, ends = positions[is_first], starts[is_first], ends[np.roll(is_first, -1)]
    parts = parts[order][is_first]
    return {
        part: RowsLeft(positions[run], starts[run], ends[run]) for part, run in equal_runs(parts)
    }


def dealt(
    split: View, whole: Window, window_bytes: int, in_order: bool, key: int | None
) -> list[Window]:
    """Deal a window's parts into windows of about so many bytes.

    With `in_order`, the windows follow the view's own order. Otherwise a key shuffles the parts.
    """
    parts, chosen = split.parts, np.sort(whole.parts)
    if in_order:
        if (order := parts.in_view_order()) is None:
            can_follow = bool(whole.left) or len(chosen) == len(parts)
            return [replace(whole.only(chosen), is_scattered=can_follow)]
        chosen = order[np.isin(order, chosen)]
    windows = arrange(parts.groups[chosen], parts.sizes[chosen], window_bytes, key)
    return [
        replace(whole.only(chosen[members]), number=whole.number + number)
        for number, members in enumerate(windows)
    ]
