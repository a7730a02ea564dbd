"""A split or a view as an Arrow table, for looking at and for choosing rows."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from loaders.rows import PROMPT, Array, Ragged

if TYPE_CHECKING:
    from loaders.split import Split


def to_table(split: "Split") -> pa.Table:
    rows = split.rows
    stored = split.stored(np.arange(len(split)))
    groups = split.group_of(stored)
    table = {}
    for column in rows.ids:
        missing = np.zeros(len(stored), bool)
        if column == "source" and rows.no_source is not None:
            missing = rows.no_source[stored]
        ids = _lists(rows.ids[column]).take(pa.array(stored, mask=missing))
        table[_named(column, "ids")] = ids.cast(pa.large_list(pa.int64()))
        table[_named(column, "len")] = ids.value_lengths().fill_null(0)
        if column in rows.text:
            table[_named(column, "text")] = _strings(rows.text[column]).take(stored)
        else:
            table[_named(column, "text")] = _decoded(split, column, stored, groups, missing)
    for side, column in enumerate(split.columns):
        langs = [group.langs[side] for group in split.groups]
        table[_named(column, "lang")] = pa.array(langs, pa.large_string()).take(groups)
    table["corpus"] = pa.array([g.corpus for g in split.groups], pa.large_string()).take(groups)
    table["file"] = rows.file[stored].astype(np.int64)
    table["line"] = rows.line[stored].astype(np.int64)
    return pa.table(table)


def _named(column: str, field: str) -> str:
    """`source_ids`, `source_len` and so on. A dataset of one column needs no prefix."""
    return field if column == "text" else f"{column}_{field}"


def _lists(ragged: Ragged) -> pa.Array:
    return pa.LargeListArray.from_arrays(ragged.offsets, ragged.values)


def _strings(ragged: Ragged) -> pa.Array:
    buffers = pa.py_buffer(ragged.offsets), pa.py_buffer(ragged.values)
    return pa.LargeStringArray.from_buffers(len(ragged), *buffers)


def _decoded(split: "Split", column: str, stored: Array, groups: Array, missing: Array) -> pa.Array:
    """The text of the stored ids, without the tags that the build put before them."""
    side = split.columns.index("target" if column == PROMPT else column)
    tokenizer, ids = split.tokenizers[split.columns[side]], split.rows.ids[column]
    tags = [len(group.prefixes[side]) for group in split.groups]
    texts = [
        None if absent else tokenizer.decode(ids[row][tags[group] :].tolist())
        for row, group, absent in zip(stored, groups, missing, strict=True)
    ]
    return pa.array(texts, pa.large_string())
