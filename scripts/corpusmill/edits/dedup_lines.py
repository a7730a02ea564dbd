"""The edit `dedup_lines`: a line that stood earlier anywhere in train is removed."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import string, text_hashes, to_numpy
from corpusmill.edits.base import EditedRows, EditingPlan, Editor, PlannedEdit, ShardEdit
from corpusmill.keys import Output, PartlyRead
from corpusmill.matching.repeats import DISTINCT_KEYS, ItemKeys, plan_repeats
from corpusmill.models import Count
from corpusmill.shards.arrow import NamedColumn, write_columns
from corpusmill.shards.links import read_matches
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.task import Cost, Task
from corpusmill.shards.text import TextShard
from loaders.format.columns import Array
from loaders.format.schema import TEXT

_IS_REPEAT = NamedColumn[Array](
    "is_repeat", Array
)  # uint8 [lines]: 1 if it repeats one of its shard


class DedupLines(PlannedEdit):
    """Lines are compared without the white space at their ends."""

    min_chars: Count = 20  # a shorter line, such as a closing brace, always stays

    key = "dedup_lines"
    roles = (TEXT,)

    def plan(self, plan: EditingPlan, shards: Sequence[DatasetShard]) -> Sequence[ShardEdit]:
        tasks = {x: HashLinesTask(text=plan.text(x), min_chars=self.min_chars) for x in shards}
        hashed = {shard.number: plan.add(task, shard.size) for shard, task in tasks.items()}
        links = plan_repeats(plan, hashed, sum(shard.size for shard in shards))
        return [RemoveLines(hashed=file, links=links, shard=n) for n, file in hashed.items()]


def _lines(texts: pa.Array) -> pa.Array:
    """Return a list of lines for each text. A null has one empty line."""
    return pc.split_pattern(texts.fill_null(""), "\n").cast(pa.large_list(pa.large_string()))


class HashLinesTask(Task):
    """A line's number counts all lines of the shard before it."""

    text: TextShard
    min_chars: int

    rule = "annotate"
    cost = Cost(100, 6, held_mb=math.inf)

    def run(self, output: Path, threads: int) -> None:
        hashes, numbers, count = [np.empty((0, 2), np.uint64)], [np.empty(0, np.int64)], 0
        for _, (texts,) in self.text.blocks():
            lines = pc.utf8_trim_whitespace(_lines(texts).flatten())
            compared = np.flatnonzero(to_numpy(pc.utf8_length(lines)) >= self.min_chars)
            hashes.append(text_hashes(lines.take(compared)))
            numbers.append(count + compared)
            count += len(lines)
        high, low = np.ascontiguousarray(np.concatenate(hashes).T)
        no_places = np.zeros(len(high), np.uint8)  # no record names a line's first copy
        distinct, repeats = ItemKeys(high, low, np.concatenate(numbers), no_places).within_shard()
        is_repeat = np.zeros(count, np.uint8)
        is_repeat[repeats.rows] = 1
        write_columns(output, {DISTINCT_KEYS.name: distinct, _IS_REPEAT.name: is_repeat})


class RemoveLines(ShardEdit):
    hashed: Output
    links: tuple[PartlyRead, ...]
    shard: int

    def editor(self) -> Editor:
        stays, start = _IS_REPEAT.read(self.hashed) == 0, 0
        stays[read_matches(self.links, self.shard).rows] = False

        def edit(rows: EditedRows) -> list[pa.Array]:
            nonlocal start
            (texts,) = rows.columns
            lists = _lines(texts)
            edges = np.r_[0, to_numpy(lists.value_lengths()).cumsum()]
            kept = stays[start : start + edges[-1]]
            start += edges[-1]
            if kept.all():
                return [texts]
            offsets = np.r_[0, kept.cumsum()][edges]
            left = pa.LargeListArray.from_arrays(
                offsets, lists.flatten().filter(kept), mask=texts.is_null()
            )
            return [pc.binary_join(left, string("\n"))]

        return edit
