"""A view's rows by group and length: Rows.classes and Rows.order, narrowed to the view."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from loaders.format.columns import Array
from loaders.format.resident import ResidentSegments
from loaders.format.rows import Rows, classify
from loaders.format.segments import SegmentedRows
from loaders.views.selection import Selection


@dataclass(frozen=True)
class Ordering:
    classes: Array
    ordered: Callable[[Array], Array]  # places in the order by class -> int64 view positions


def order_view(rows: SegmentedRows, group_starts: Array, selection: Selection) -> Ordering:
    if isinstance(rows.segments, ResidentSegments) and selection.spans:
        whole = rows.segments.rows
        if selection.spans == (range(len(whole)),):
            return Ordering(whole.classes, lambda ranks: whole.order[ranks].astype(np.int64))
        return _order_spans(whole, group_starts, selection.spans)
    stored = selection.stored(np.arange(len(selection)))
    lengths = [rows.ids[side].lengths(stored) for side in rows.schema.sides]
    classes, order = classify(group_starts.searchsorted(stored, "right") - 1, lengths)
    return Ordering(classes, order.__getitem__)


def _order_spans(rows: Rows, group_starts: Array, spans: tuple[range, ...]) -> Ordering:
    """Rows ascend within a class, so a span takes one unbroken piece of each class's order."""
    edges = np.concatenate([[0], np.cumsum(rows.classes[:, -1])])  # of each class in rows.order
    pieces = []  # [pieces, 4]: class, place in rows.order, rows, view position less stored row
    position = 0
    for span in spans:
        groups = group_starts.searchsorted([span[0], span[-1]], "right") - [1, 0]
        which = np.arange(*rows.classes[:, 0].searchsorted(groups))
        low, high = edges[which], edges[which + 1]
        if span.start not in group_starts:
            low = _bisect(rows.order, low, high, span.start)
        if span.stop not in group_starts:
            high = _bisect(rows.order, low, high, span.stop)
        shift = np.full(len(which), position - span.start)
        pieces.append(np.column_stack([which, low, high - low, shift])[high > low])
        position += len(span)
    table = np.concatenate(pieces)
    which, places, counts, shifts = table[table[:, 0].argsort(kind="stable")].T
    firsts = np.cumsum(counts) - counts
    kept, starts = np.unique(which, return_index=True)
    classes = np.column_stack([rows.classes[kept, :-1], np.add.reduceat(counts, starts)])

    def ordered(ranks: Array) -> Array:
        piece = firsts.searchsorted(ranks, "right") - 1
        positions: Array = rows.order[places[piece] + ranks - firsts[piece]] + shifts[piece]
        return positions

    return Ordering(classes, ordered)


def _bisect(order: Array, low: Array, high: Array, row: int) -> Array:
    """In each ascending order[low:high], the first place that holds `row` or a later one."""
    low, high = low.copy(), high.copy()
    while len(active := np.flatnonzero(low < high)):
        middle = (low[active] + high[active]) // 2
        before = order[middle].astype(np.int64) < row
        low[active[before]] = middle[before] + 1
        high[active[~before]] = middle[~before]
    return low
