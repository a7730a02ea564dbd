"""Within one range of band keys: link each row to the first that shares a band, if they are alike.

A row is compared with that one row for each band, so a large cluster costs no more by the row.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from corpusmill.arrays import positions_in
from corpusmill.cleaning.signatures import WORDS, similarity
from corpusmill.keys import Output
from corpusmill.shards.chosen import addresses, key_ranges
from corpusmill.shards.near import PLACE, ROW, Links, SignedShard
from corpusmill.shards.sorted_table import SortedTable
from corpusmill.shards.task import Task
from loaders.format.columns import Array

PASS_KEYS = 2_000_000  # in memory at once, with a signature for at most half of them
_COMPARED = 4096  # at once


class MatchTask(Task):
    shards: dict[int, Output]  # of sign, by their position among all shards
    threshold: float
    index: int
    count: int

    read_in_part = frozenset({"shards"})


def run(task: MatchTask, output: Path, threads: int) -> None:
    total = sum(len(SignedShard.read(shard).keys) for shard in task.shards.values())
    ranges = key_ranges(task.index, task.count, total // (task.count * PASS_KEYS) + 1)
    edges = [0]
    with ExitStack() as stack:
        # One cluster may have more links than memory holds.
        files = [stack.enter_context(TemporaryFile(dir=output.parent)) for _ in range(3)]
        for low, high in ranges:
            for links in _links(task, low, high):
                for file, column in zip(files, links, strict=True):
                    column.tofile(file)
            edges.append(files[0].tell() // 8)
        columns = [np.memmap(file, np.int64, "r") for file in files if edges[-1]]
        spans = (slice(*span) for span in pairwise(edges) if span[0] < span[1])
        Links(tuple(SortedTable.of(*(x[span] for x in columns)) for span in spans)).write(output)


def _shared_keys(task: MatchTask, low: int, high: int) -> Array:
    """Sorted: those that several rows have."""
    parts = []
    for shard in task.shards.values():
        keys = SignedShard.read(shard).keys.between(low, high)[0]
        parts += [keys[:2], keys[2:][keys[2:] != keys[:-2]]]  # each at most twice
    keys = np.sort(np.concatenate(parts))
    return np.unique(keys[1:][keys[1:] == keys[:-1]])


def _links(task: MatchTask, low: int, high: int) -> Iterator[tuple[Array, Array, Array]]:
    """In the order of the later rows."""
    shared = _shared_keys(task, low, high)
    firsts, first_addresses = (
        np.empty((len(shared), WORDS + 3), np.uint64),
        np.full(len(shared), -1),
    )
    with_that_first = np.empty(len(shared), np.int64)  # one key stands for all of a first row's
    for number, file in task.shards.items() if len(shared) else ():
        shard = SignedShard.read(file)
        keys, records = shard.keys.between(low, high)
        at = positions_in(shared, keys)
        both = np.sort((records.astype(np.int64) << 32 | at)[at >= 0])
        records, at = both >> 32, both % 2**32
        new = np.flatnonzero(first_addresses[at] < 0)
        new = new[np.unique(at[new], return_index=True)[1]]
        firsts[at[new]] = found = shard.take(records[new])
        first_addresses[at[new]] = addresses(number, found[:, ROW].astype(np.int64))
        # A row's bands mostly lead to the same first row, and one comparison serves them all.
        _, earliest, own_first = np.unique(
            first_addresses[at[new]], return_index=True, return_inverse=True
        )
        with_that_first[at[new]] = at[new[earliest[own_first]]]
        both = np.sort(records << 32 | with_that_first[at])
        both = both[np.diff(both, prepend=-1) > 0]
        records, at = both >> 32, both % 2**32
        for start in range(0, len(at), _COMPARED):
            own, theirs = shard.take(records[start:][:_COMPARED]), at[start:][:_COMPARED]
            later, earlier = (
                addresses(number, own[:, ROW].astype(np.int64)),
                first_addresses[theirs],
            )
            is_link = similarity(own[:, :WORDS], firsts[theirs, :WORDS]) >= task.threshold
            is_link &= later != earlier
            yield later[is_link], earlier[is_link], firsts[theirs[is_link], PLACE].astype(np.int64)
