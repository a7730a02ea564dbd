"""Where the rows of a batch came from, as a data frame."""

from typing import TYPE_CHECKING

import pyarrow as pa

from loaders.format.columns import Array
from loaders.format.schema import TARGET
from loaders.split import Split
from loaders.views.frames import as_pandas, field_values

if TYPE_CHECKING:
    import pandas


def origins(contents: list[tuple[str, Split, Array, Array]]) -> "pandas.DataFrame":
    """By source: its name, its split, and each stored row's place in the batch and number."""
    tables = [_table(*own) for own in contents]
    types: dict[str, set[pa.DataType]] = {}
    for field in (field for table in tables for field in table.schema):
        types.setdefault(field.name, set()).add(field.type)
    # A field that is text in one source and a number in another becomes text.
    as_text = {name for name, own in types.items() if pa.large_string() in own}
    tables = [
        pa.table(
            {
                x: own[x].cast(pa.large_string()) if x in as_text else own[x]
                for x in own.column_names
            }
        )
        for own in tables
    ]
    table = pa.concat_tables(tables, promote_options="permissive").sort_by("row")
    return as_pandas(table)


def _table(name: str, split: Split, places: Array, stored: Array) -> pa.Table:
    groups = [split.groups[number] for number in split.group_of(stored)]
    files = split.rows.file[stored].tolist()

    def paths(side: int) -> pa.Array:
        own = (
            split.file_path(x.corpus, n, x.langs[side]) for x, n in zip(groups, files, strict=True)
        )
        return pa.array(own, pa.large_string())

    table = {
        "row": places,
        "source": pa.array([name] * len(stored), pa.large_string()),
        "corpus": pa.array([group.corpus for group in groups], pa.large_string()),
        "file": paths(0),
        **({"target_file": paths(1)} if TARGET in split.columns else {}),
        "line": pa.array(split.rows.line[stored], pa.int64()),
    }
    return pa.table(table | {x: field_values(own, stored) for x, own in split.rows.fields.items()})
