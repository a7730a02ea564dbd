"""The edit `dedup_lines`: a line that stood earlier anywhere in train is removed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import lengths, slices, text_hashes, to_numpy, to_ragged, to_strings
from corpusmill.edits.base import EditedRows, EditingPlan, Editor, PlannedEdit, ShardEdit
from corpusmill.keys import Output, PartlyRead
from corpusmill.matching.repeats import DISTINCT_KEYS, ItemKeys, plan_repeats
from corpusmill.models import Count
from corpusmill.shards.arrow import NamedColumn, write_columns
from corpusmill.shards.links import read_matches
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.task import Cost, Task
from corpusmill.shards.text import TextShard
from loaders.format.columns import Array, Ragged
from loaders.format.schema import TEXT

_CACHED_BYTES = 2**19  # copies of so much text stay in the cache, and need no new pages

# uint8 [lines]: 1 where a line repeats one of its own shard.
_IS_REPEAT = NamedColumn[Array]("is_repeat", Array)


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


@dataclass(frozen=True)
class _Lines:
    """Some texts, cut without a copy. A null has one empty line."""

    pieces: pa.Array  # two for each line: its text, and its line feed unless it ends its row
    firsts: Array  # int64 [rows + 1]: the number of each row's first line

    @classmethod
    def of(cls, texts: pa.Array) -> "_Lines":
        rows = to_ragged(texts.fill_null("") if texts.null_count else texts)
        breaks = np.flatnonzero(rows.values == ord("\n"))
        ends = rows.offsets[1:]
        cuts = np.sort(np.concatenate([[0], breaks, breaks + 1, ends, ends]), kind="stable")
        firsts = breaks.searchsorted(rows.offsets) + np.arange(len(rows) + 1)
        return cls(to_strings(Ragged(rows.values, cuts)), firsts)

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def compared(self, min_chars: int) -> tuple[Array, pa.Array]:
        """Return the numbers of the lines that are long enough, and those lines trimmed."""
        numbers = np.flatnonzero(lengths(self.pieces)[::2] >= min_chars)
        lines = pc.utf8_trim_whitespace(self.pieces.take(2 * numbers))
        doubtful = np.flatnonzero(lengths(lines) < 4 * min_chars)  # a character has up to 4 bytes
        is_long = np.ones(len(lines), bool)
        is_long[doubtful] = to_numpy(pc.utf8_length(lines.take(doubtful))) >= min_chars
        return numbers[is_long], lines if is_long.all() else lines.filter(is_long)

    def joined(self, stays: Array) -> pa.Array:
        """Return the texts with only the lines that stay. `stays` is bool [lines]."""
        kept, firsts = np.flatnonzero(stays), np.r_[0, stays.cumsum()][self.firsts]
        is_taken = np.repeat(stays, 2)
        is_taken[2 * kept[firsts[1:][np.diff(firsts) > 0] - 1] + 1] = False  # after a row's last
        left = to_ragged(self.pieces.filter(is_taken))
        first_pieces = np.r_[0, is_taken.cumsum()][2 * self.firsts]
        return to_strings(Ragged(left.values, left.offsets[first_pieces]))


class HashLinesTask(Task):
    """A line's number counts all lines of the shard before it."""

    text: TextShard
    min_chars: int

    rule = "annotate"
    cost = Cost(100, 6, held_mb=math.inf)

    def run(self, output: Path, threads: int) -> None:
        hashes, numbers, count = [np.empty((0, 2), np.uint64)], [np.empty(0, np.int64)], 0
        blocks = (texts for _, (texts,) in self.text.blocks())
        for texts in (part for block in blocks for part in slices(block, _CACHED_BYTES)):
            lines = _Lines.of(texts)
            compared, trimmed = lines.compared(self.min_chars)
            hashes.append(text_hashes(trimmed))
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
            lines = _Lines.of(texts)
            kept = stays[start : start + len(lines)]
            start += len(lines)
            if kept.all():
                return [texts]
            left = lines.joined(kept)
            return [pc.if_else(texts.is_valid(), left, None) if texts.null_count else left]

        return edit
