"""Where the rows of a batch came from, as a data frame."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from loaders.format.columns import Array
from loaders.format.schema import TARGET
from loaders.lookups.timeline import Timeline
from loaders.plans.spans import Spans
from loaders.runtime.building import stretches
from loaders.runtime.excluding import without_excluded
from loaders.runtime.reader import in_use
from loaders.runtime.setup import Setup
from loaders.runtime.state import Position
from loaders.split import Split
from loaders.views.frames import as_pandas, field_values

if TYPE_CHECKING:
    import pandas


def traced(timeline: Timeline, position: Position) -> "pandas.DataFrame":
    """Return a line for each span of a batch."""
    run, ranks = timeline.holding(position)
    setup, (steps, number) = run.setup, run.steps(ranks, position)
    batch, numbers = steps.batch(number), np.array([position.batch])
    with in_use(setup.readers):
        units = steps.plan.units(batch.batches, (batch.skips, batch.ends))
        (stretch,) = stretches(setup, steps.plan, units)
        left = without_excluded(stretch, timeline.omissions, position.epoch, numbers)
        contents, rows = list(left.contents()), slice(None)
        if not contents:  # all its rows are excluded, and the frame still has their columns
            contents, rows = list(stretch.contents()), slice(0)
    tables = [_table(setup, source, indices, spans) for source, indices, spans in contents]
    return _frame(tables)[rows]


def _frame(tables: list[pa.Table]) -> "pandas.DataFrame":
    types: dict[str, set[pa.DataType]] = {}
    for field in (field for table in tables for field in table.schema):
        types.setdefault(field.name, set()).add(field.type)
    # A field that is text in one source and a number in another becomes text.
    as_text = {name for name, found in types.items() if pa.large_string() in found}
    tables = [
        pa.table(
            {
                x: part[x].cast(pa.large_string()) if x in as_text else part[x]
                for x in part.column_names
            }
        )
        for part in tables
    ]
    table = pa.concat_tables(tables, promote_options="permissive").sort_by("row")
    return as_pandas(table)


def _table(setup: Setup, source: int, indices: Array, spans: Spans) -> pa.Table:
    member, stored = setup.specs[source].member, spans.rows
    name, split = setup.names[member], setup.splits[member]
    sides = [split.rows.ids[side].lengths(stored) for side in split.columns]
    starts, ends = setup.batchings[member].layout.extent.offsets(spans, sides)
    groups = [split.groups[number] for number in split.group_of(stored)]
    files = split.rows.file[stored].tolist()

    def paths(side: int) -> pa.Array:
        found = (
            split.file_path(x.corpus, n, x.langs[side]) for x, n in zip(groups, files, strict=True)
        )
        return pa.array(found, pa.large_string())

    table = {
        "row": indices,
        "source": pa.array([name] * len(stored), pa.large_string()),
        "corpus": pa.array([group.corpus for group in groups], pa.large_string()),
        "file": paths(0),
        **({"target_file": paths(1)} if TARGET in split.columns else {}),
        "line": pa.array(split.rows.line[stored], pa.int64()),
        "index": _first_positions(split, stored),
        "start": starts,
        "end": ends,
    }
    fields = split.rows.fields
    for field, column in fields.items():
        title = field
        while title in table or (title != field and title in fields):  # as with a field `start`
            title = f"field_{title}"
        table[title] = field_values(column, stored)
    return pa.table(table)


def _first_positions(split: Split, stored: Array) -> Array:
    """Return the position of each row in a view, which may have it several times."""
    positions = split.positions_of(stored)
    rows, firsts = np.unique(split.stored(positions), return_index=True)
    return positions[firsts[rows.searchsorted(stored)]]
