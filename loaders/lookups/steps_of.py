"""In which batches some rows come: the inverse of `trace`, by each step of a plan undone in turn.

    row -> window -> slot -> unit of a pass -> unit of a source -> entry -> batch -> number

It costs something for each pass of the source, and nothing for the batches in between.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.lookups.timeline import SourcePoint, Stint, Timeline
from loaders.plans.runs import expand
from loaders.plans.source import PassUnits, Source
from loaders.plans.spans import Spans
from loaders.runtime.omissions import BatchNumber

if TYPE_CHECKING:
    import pandas

_MOST_PASSES = 10_000  # of a source. Each takes some milliseconds
_COLUMNS = "index", "epoch", "batch", "start", "end"


def steps_of(
    timeline: Timeline, member: int, index: Array, first: BatchNumber, end: BatchNumber
) -> "pandas.DataFrame":
    """Return a line for each piece of these rows of a loader's split, from `first` up to `end`."""
    import pandas

    split, known = timeline.run.setup.splits[member], timeline.run.period.members[member]
    index = np.unique(index)
    asked = split.stored(index)
    positions = split.positions_of(asked)  # a view may have a stored row several times
    tables = [np.empty((0, len(_COLUMNS)), np.int64)]
    for stint in timeline.stints(first, end, known):
        for source, *points in stint.by_source():
            if stint.run.period.members[stint.run.setup.specs[source].member] == known:
                tables += _in_stint(stint, source, positions, *points)
    table = np.concatenate(tables)
    table[:, 0] = split.stored(table[:, 0])
    is_given = np.ones(len(table), bool)
    for exclusion in (x for x in timeline.omissions.exclusions if x.concerns(split)):
        epoch, batch = exclusion.begins
        is_later = (table[:, 1] > epoch) | ((table[:, 1] == epoch) & (table[:, 2] >= batch))
        is_given &= ~(is_later & exclusion.has(table[:, 0]))
    table = table[is_given]

    # Each line goes to every one of the rows that were asked for that is its stored row.
    order = asked.argsort(kind="stable")
    lows, highs = (asked[order].searchsorted(table[:, 0], side) for side in ("left", "right"))
    table = table.repeat(highs - lows, axis=0)
    table[:, 0] = index[order[expand(lows, highs - lows)]]
    frame = pandas.DataFrame(table, columns=list(_COLUMNS))
    return frame.sort_values(["epoch", "batch", "index", "start"], ignore_index=True)


def _in_stint(
    stint: Stint, number: int, positions: Array, first: SourcePoint, end: SourcePoint
) -> Iterator[Array]:
    """Yield a table of `_COLUMNS`, with positions for `index`, if a source gives any such row."""
    source = stint.steps.plan.schedule.sources[number]
    split = source.dealer.rows.split
    parts = split.parts.holding(split.stored(positions))
    if not np.isin(parts, source.dealer.parts).any():
        return
    passes = source.passes_between(first.unit, end.units_begun)
    if (count := sum(len(units.epochs) for units in passes)) > _MOST_PASSES:
        raise InputError(
            f"That source comes {count:,} times in the batches {stint.first:,} to {stint.end:,} of "
            f"epoch {stint.epoch}, and steps_of follows {_MOST_PASSES:,} at most. Ask for fewer "
            f"batches, as with batches=range(1000)."
        )
    found = [x for units in passes for x in _pieces(source, units, positions, parts)]
    # A unit that reads two windows is found in both.
    pieces = np.unique(np.concatenate([np.empty((0, 5), np.int64), *found]), axis=0)
    units, rows = pieces[:, 0], pieces[:, 1]
    pieces = pieces[_is_from(first, units, rows) & ~_is_from(end, units, rows)]
    if len(pieces):
        in_plan = stint.steps.plan.batches_of(number, pieces[:, 0], pieces[:, 1])
        numbers, which = stint.steps.numbers_of(*in_plan)
        numbers, pieces = numbers + stint.offset, pieces[which]
        table = np.column_stack([pieces[:, 2], np.full_like(numbers, stint.epoch), numbers])
        yield np.column_stack([table, pieces[:, 3:]])


def _is_from(point: SourcePoint, units: Array, rows: Array) -> Array:
    return np.asarray((units > point.unit) | ((units == point.unit) & (rows >= point.rows)))


def _pieces(source: Source, among: PassUnits, positions: Array, parts: Array) -> Iterator[Array]:
    """Yield tables of the source's unit, the row in that, a position, a start and an end."""
    pass_, holds = among.pass_, np.zeros(len(source.dealer.rows.split.parts), bool)
    holds[parts] = True
    for window in among.windows():
        if not holds[pass_.windows[window].parts].any():
            continue
        here = positions[np.isin(parts, pass_.windows[window].parts)]
        for epoch in among.epochs:
            keys = source.start_of(epoch).keys
            units, rows = pass_.units_of(window, here, keys)
            chosen = np.flatnonzero((among.first <= units) & (units < among.end))
            if not len(chosen):
                continue
            units, rows = units[chosen], rows[chosen]
            limits = None if pass_.layout.by_row else (rows, rows + 1)
            spans = Spans.joined([spans for spans, _, _ in pass_.spans(units, limits, keys)])
            columns = [spans.for_each(source.unit_of(epoch, 0) + units), spans.for_each(rows)]
            table = np.column_stack([*columns, spans.rows, spans.starts, spans.lengths])
            if len(table := table[np.isin(spans.rows, here)]):
                sides = pass_.source.sides(table[:, 2])
                table[:, 3], table[:, 4] = pass_.layout.extent.offsets(
                    Spans(*table[:, 2:].T), sides
                )
                yield table
