"""Where the rows of a batch came from, as a data frame."""

from typing import TYPE_CHECKING

import pyarrow as pa

from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import TARGET
from loaders.runtime.building import stretches
from loaders.runtime.reader import in_use
from loaders.runtime.run import Ranks, Run
from loaders.runtime.state import Position
from loaders.split import Split
from loaders.views.frames import as_pandas, field_values

if TYPE_CHECKING:
    import pandas


def traced(run: Run, ranks: Ranks, position: Position) -> "pandas.DataFrame":
    """Return a line for each span of a batch. `ranks` are those of the run's last period."""
    begun = [n for n, period in enumerate(run.history.periods) if period.begins <= position[:2]]
    if begun[-1] < len(run.history.periods) - 1:
        run = run.earlier(begun[-1])
        ranks = run.period.ranks
    setup, (steps, number) = run.setup, run.steps(ranks, position)
    if not steps.has(number):
        raise InputError(
            f"Epoch {position.epoch} has no batch {position.batch:,}. Batches count from 0 in each "
            f"epoch, over all ranks: step s of rank r is batch s * world_size + r."
        )
    batch = steps.batch(number)
    with in_use(setup.readers):
        units = steps.plan.units(batch.batches, (batch.skips, batch.ends))
        (stretch,) = stretches(setup, steps.plan, units)
        contents = list(stretch.contents())
    tables = []
    for source, indices, stored in contents:
        member = setup.specs[source].member
        tables.append(_table(setup.names[member], setup.splits[member], indices, stored))
    return _frame(tables)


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


def _table(name: str, split: Split, indices: Array, stored: Array) -> pa.Table:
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
    }
    return pa.table(table | {x: field_values(y, stored) for x, y in split.rows.fields.items()})
