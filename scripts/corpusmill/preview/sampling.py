"""A seeded sample of each corpus's train rows, from a bounded part of its files."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.config.recipe import Recipe
from corpusmill.models import TRAIN
from corpusmill.planning.scatter import Shard, scatter
from corpusmill.preview.running import Runner
from corpusmill.shards.arrow import read_footer, read_table, write_blocks
from corpusmill.shards.text import TextShard
from corpusmill.stages.concatenate import ConcatenateTask
from loaders.format.columns import Array
from loaders.format.manifest import Group

WHOLE_BYTES = 2**27  # a corpus of up to so much text is read whole
PLACES = 32  # a larger one is read at so many places,
READ_TIMES = 10  # for so many times the rows of the sample
ROW_BYTES = 8000  # a sample of longer rows has fewer of them
FETCHED_BYTES = 2**30  # about the most of a remote corpus that is fetched for a sample

_PROBE_ROWS = 20


@dataclass(frozen=True)
class GroupSample:
    """The rows that were read of one group's train, and which of them are in the sample."""

    masks: list[tuple[Shard, Array]]  # each file of rows that was read, and those in the sample
    read: int
    places: int  # 0 if all rows were read

    @property
    def is_whole(self) -> bool:
        return not self.places and all(mask.all() for _, mask in self.masks)

    def shards(self) -> list[Shard]:
        return [_taken(shard, mask, "sample") for shard, mask in self.masks]

    def others(self) -> list[Shard]:
        """The rows that were read, but are not in the sample."""
        return [_taken(shard, ~mask, "others") for shard, mask in self.masks if not mask.all()]


def sampled(
    runner: Runner, recipe: Recipe, groups: Sequence[Group], rows: int
) -> tuple[dict[int, GroupSample], list[Shard]]:
    """Return each group's sample of train, and the shards of the other splits, which are whole."""
    whole, found = scatter(runner.graph, recipe, groups, math.inf), {}
    for group in dict.fromkeys(shard.group for shard in whole if shard.split == TRAIN):
        shards, is_cut = _train(whole, group), False
        if (size := sum(shard.size for shard in shards)) > WHOLE_BYTES:
            parts = scatter(runner.graph, recipe, [groups[group]], size / PLACES)
            parts = [replace(shard, group=group) for shard in _train(parts, 0)]
            shards, is_cut = _starts(runner, parts, rows * READ_TIMES)
        found[group] = _drawn(runner, shards, rows, len(shards) if is_cut else 0)
    return found, [shard for shard in whole if shard.split != TRAIN]


def _train(shards: list[Shard], group: int) -> list[Shard]:
    """One for each file of rows."""
    return [x for x in shards if (x.group, x.split, x.text.index) == (group, TRAIN, 0)]


def _drawn(runner: Runner, shards: list[Shard], rows: int, places: int) -> GroupSample:
    tables = [read_table(runner.made(shard.text.file)) for shard in shards]
    read = sum(map(len, tables))
    count = min(rows, read, math.ceil(rows * ROW_BYTES / _row_bytes(tables)))
    is_in = np.zeros(read, bool)
    is_in[np.random.default_rng(0).choice(read, count, replace=False)] = True
    masks = np.split(is_in, np.cumsum(list(map(len, tables)))[:-1])
    return GroupSample(list(zip(shards, masks, strict=True)), read, places)


def _starts(runner: Runner, shards: list[Shard], rows: int) -> tuple[list[Shard], bool]:
    """The first rows of evenly spaced shards, and whether any row may be left out."""
    chosen = np.unique(
        np.linspace(0, len(shards) - 1, _places(shards)).round().astype(int)
    ).tolist()
    probes = [_start_of(runner, shards[n], _PROBE_ROWS) for n in chosen[:: len(chosen) // 4 + 1]]
    row_bytes = _row_bytes([read_table(probe.text.file) for probe in probes])
    most = math.ceil(min(rows, max(WHOLE_BYTES, rows * 1000) / row_bytes) / len(chosen))
    starts = [_start_of(runner, shards[n], most) for n in chosen]
    is_full = any(len(read_table(shard.text.file)) == most for shard in starts)
    return starts, is_full or len(chosen) < len(shards)


def _places(shards: list[Shard]) -> int:
    """A remote file is fetched whole to read its start, so large ones are read at fewer places."""
    firsts = {x.path: x for shard in shards for x in shard.origin.sources[0].files.values()}
    fetched = sum(file.bytes for file in firsts.values() if file.origin)
    if fetched <= FETCHED_BYTES:
        return PLACES
    return min(PLACES, max(1, len(shards) * FETCHED_BYTES // fetched))


def _row_bytes(tables: list[pa.Table]) -> float:
    return max(float(sum(table.nbytes for table in tables)) / max(sum(map(len, tables)), 1), 1)


def _start_of(runner: Runner, shard: Shard, rows: int) -> Shard:
    task = runner.graph.arguments[runner.graph.tasks[shard.text.file].key]
    assert isinstance(task, ConcatenateTask)
    shorter = task.model_copy(update={"max_rows": min(task.max_rows or rows, rows)})
    file = runner.made(runner.graph.add(shorter, 0))
    return replace(shard, text=TextShard(file=file, columns=shard.text.columns))


def _taken(shard: Shard, mask: Array, name: str) -> Shard:
    """Groups that are read together choose the same rows, and so share the file."""
    file = shard.text.file
    table, path = read_table(file), Path(f"{file}.{name}")
    if not path.exists():
        write_blocks(path, table.schema, _blocks(table, mask), lambda: read_footer(file))
    text = TextShard(file=str(path), columns=shard.text.columns)
    return replace(shard, text=text, size=path.stat().st_size)


def _blocks(table: pa.Table, mask: Array) -> Iterator[list[pa.Array]]:
    start = 0
    for block in filter(len, table.to_batches()):
        yield block.filter(mask[start : start + len(block)]).columns
        start += len(block)
