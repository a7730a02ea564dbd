"""Put the rows of some shards together as the files of segments."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product

import numpy as np

from corpusmill.cleaning.verdicts import KEPT, Verdicts
from corpusmill.shards.cuts import row_sizes
from corpusmill.shards.segments import Assignment, WrittenSegment
from corpusmill.shards.table import ShardTable
from loaders.format.columns import Ragged
from loaders.format.manifest import Stored
from loaders.format.rows import classify, column_arrays
from loaders.format.schema import Schema
from loaders.format.segment_file import CLASSES, head_digest, packed

Save = Callable[[Sequence[memoryview]], Stored]  # writes these bytes as one file

# The same in every segment, so that a loader can read many as one array.
_TYPES = {"file": "<u4", "line": "<i8", "order": "<u4", "reason": "<u2", "repeat": "<u4"}
_TYPES |= {"match_source": "<u4", "match_file": "<u4", "match_line": "<i8"}


def write_segments(assignment: Assignment, save: Save) -> Iterator[WrittenSegment]:
    """Save the kept rows and the dropped ones of each segment that starts in one shard."""
    firsts, start = [], 0  # by shard: the first row of each segment, and the end of the last
    for shard in assignment.shards:
        sizes = [row_sizes(columns) for _, columns in shard.text.blocks()]
        positions = np.concatenate([[start], *sizes]).cumsum()
        firsts.append(positions[:-1].searchsorted(assignment.cuts))
        start = positions[-1]
    for (destination, layout), is_kept in product(enumerate(assignment.layouts), (True, False)):
        tables = [ShardTable.open(x, layout, destination, is_kept) for x in assignment.shards]
        for starts, stops in pairwise(np.transpose(firsts).tolist()):
            parts = (
                t[a:b] for t, a, b in zip(tables, starts, stops, strict=True) if t.chosen[a:b].any()
            )
            if filled := list(parts):
                yield _written(filled, layout.row_schema, destination, is_kept, save)


def _written(
    tables: Sequence[ShardTable], schema: Schema, destination: int, is_kept: bool, save: Save
) -> WrittenSegment:
    numbers = {
        x: np.concatenate([t.numbers[x][t.chosen] for t in tables]) for x in tables[0].numbers
    }
    rows, first_file = len(numbers["line"]), int(numbers["file"][0])
    numbers["file"] -= first_file
    columns = {
        column.spec: _joined(tables, number) for number, column in enumerate(tables[0].columns)
    }
    arrays, reasons, tokens = {}, tuple[str, ...](), 0
    if is_kept:
        ids = [columns[schema.of_kind("ids")[side]] for side in schema.sides]
        lengths = [side.lengths(np.arange(rows)) for side in ids]
        arrays[CLASSES], numbers["order"] = classify(np.zeros(rows, np.int64), lengths)
        tokens = sum(len(side.values) for side in ids)
    else:
        verdicts = Verdicts.joined(
            [Verdicts(t.verdicts.codes[t.chosen], t.verdicts.reasons) for t in tables]
        )
        reasons = (KEPT, *sorted(verdicts.dropped(np.ones(rows, bool))))
        numbers["reason"] = verdicts.coded_as(reasons)
    arrays |= {f"{name}.npy": values.astype(_TYPES[name]) for name, values in numbers.items()}
    for spec, column in columns.items():
        if len(column.values) or not spec.is_optional:
            arrays |= column_arrays(spec, column)
    head, rest = packed(arrays, reasons)
    stored = save([memoryview(head), *rest])
    types = {name: array.dtype.str for name, array in arrays.items()}
    return WrittenSegment(
        destination, is_kept, stored, rows, tokens, first_file, len(head), head_digest(head), types
    )


def _joined(tables: Sequence[ShardTable], column: int) -> Ragged:
    blocks = [block for table in tables for block in table.columns[column].blocks(table.chosen)]
    dtype = tables[0].columns[column].dtype
    return Ragged.from_lengths(
        np.concatenate([block.values for block in blocks], dtype=dtype, casting="unsafe"),
        np.concatenate([np.diff(block.offsets) for block in blocks]),
        np.concatenate([block.missing for block in blocks if block.missing is not None]),
    )
