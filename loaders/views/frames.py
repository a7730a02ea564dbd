"""A split or a view as an Arrow table, for looking at and for choosing rows."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from loaders.format.columns import MISSING, Array, Column, Field, ScalarColumn
from loaders.format.schema import prefixed
from loaders.views.prompts import with_shared_prompts
from loaders.views.view import View

if TYPE_CHECKING:
    import pandas


def to_table(split: View, decoded: bool = False) -> pa.Table:
    """With `decoded`, the text comes from the ids even where it is stored."""
    stored = split.stored(np.arange(len(split)))
    if len(split.parts) < 2:
        return _table(split, stored, decoded)
    # A segment at a time, which is all that a stage may have room for.
    positions = split.parts.positions(np.zeros(1, np.int64), np.arange(len(split)))
    parts = np.split(stored[positions], split.parts.counts.cumsum()[:-1])
    table = pa.concat_tables(_table(split, part, decoded) for part in parts)
    return table if split.spans else table.take(positions.argsort())


def _table(split: View, stored: Array, decoded: bool) -> pa.Table:
    rows, groups = split.rows, split.group_of(stored)
    table = {}
    for name, column in with_shared_prompts(rows.ids).items():
        ids = _lists(column, stored)
        table[prefixed(name, "ids")] = ids.cast(pa.large_list(pa.int64()))
        table[prefixed(name, "len")] = ids.value_lengths().fill_null(0)
        if name in rows.text and not decoded:
            table[prefixed(name, "text")] = _strings(rows.text[name], stored)
        else:
            table[prefixed(name, "text")] = _decoded(split, name, ids, groups)
    for name, spans in rows.spans.items():
        table[f"{name}_spans"] = _lists(spans, stored).cast(pa.large_list(pa.int64()))
    for number, side in enumerate(split.columns):
        langs = [group.langs[number] for group in split.groups]
        table[prefixed(side, "lang")] = pa.array(langs, pa.large_string()).take(groups)
    table["corpus"] = pa.array([g.corpus for g in split.groups], pa.large_string()).take(groups)
    table["file"] = rows.file[stored].astype(np.int64)
    table["line"] = rows.line[stored].astype(np.int64)
    return pa.table(
        table | {name: field_values(field, stored) for name, field in rows.fields.items()}
    )


def as_pandas(table: pa.Table) -> "pandas.DataFrame":
    import pandas

    frame = table.to_pandas()
    for name in table.column_names:
        # pandas would make floats of them, which round a long id.
        if pa.types.is_integer(table[name].type) and table[name].null_count:
            frame[name] = pandas.Int64Dtype().__from_arrow__(table[name])
    return frame


def _lists(column: Column, rows: Array) -> pa.Array:
    values, starts, lengths = column.gather(rows)
    sizes = lengths.clip(0)
    taken = pa.LargeListViewArray.from_arrays(starts, sizes, values).flatten()
    taken = pa.array(taken.to_numpy().copy())  # a slice would keep its file mapped
    offsets = np.concatenate([[0], sizes.cumsum()])
    return pa.LargeListArray.from_arrays(offsets, taken, mask=pa.array(lengths == MISSING))


def _strings(column: Column, rows: Array) -> pa.Array:
    lists = _lists(column, rows)
    valid, offsets = lists.buffers()[:2]
    content = pa.py_buffer(lists.values.to_numpy())
    return pa.LargeStringArray.from_buffers(len(lists), offsets, content, valid)


def field_values(field: Field, rows: Array) -> pa.Array:
    if not isinstance(field, ScalarColumn):
        return _strings(field, rows)
    values, missing = field.take(rows)
    return pa.array(values, mask=missing)


def _decoded(split: View, name: str, ids: pa.Array, groups: Array) -> pa.Array:
    """Return the text of the stored ids, without the tags that the build put before them."""
    side = split.rows.schema.side_number(name)
    tokenizer = split.tokenizers[split.columns[side]]
    tags = [len(group.prefixes[side]) for group in split.groups]
    texts = [
        tokenizer.decode(row.values.to_numpy()[tags[group] :], keep_special=True)
        if row.is_valid
        else None
        for row, group in zip(ids, groups, strict=True)
    ]
    return pa.array(texts, pa.large_string())
