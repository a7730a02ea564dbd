"""Within one range of band keys: link each row to the first that shares a band, if they are alike.

A row is compared with that one row for each band, so a large cluster costs no more by the row.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from corpusmill.arrays import positions_in
from corpusmill.cleaning.signatures import WORDS, combined, similarity
from corpusmill.keys import PartlyRead
from corpusmill.shards.arrow import ArrayFile
from corpusmill.shards.links import Links, row_ids
from corpusmill.shards.sorted_table import SortedTable, key_ranges
from corpusmill.shards.task import Cost, Task
from loaders.format.columns import Array

PASS_KEYS = 2_000_000  # in memory at once, with a signature for at most half of them
_COMPARED = 4096  # at once

ROW, PLACE, _CHECKSUM = range(WORDS, WORDS + 3)  # of a record, after its signature


@dataclass(frozen=True)
class SignedShard(ArrayFile):
    """The MinHash signatures of a shard's rows."""

    keys: SortedTable  # of bands, each with the number of a record
    records: Array  # uint64 [signed rows, WORDS + 3], in the order of the rows

    @staticmethod
    def records_of(signatures: Array, rows: Array, places: Array) -> Array:
        records = np.column_stack([signatures, rows.astype(np.uint64), places.astype(np.uint64)])
        return np.column_stack([records, combined(records, np.uint64(1))])

    def take(self, numbers: Array) -> Array:
        """Each has its own checksum, as few of them are read."""
        records = self.records[numbers]
        if (combined(records[:, :_CHECKSUM], np.uint64(1)) != records[:, _CHECKSUM]).any():
            raise ValueError("A signature does not match its checksum.")
        return records


class MatchTask(Task):
    shards: dict[int, PartlyRead]  # of `SignedShard`, by number
    threshold: float
    index: int
    count: int

    rule = "deduplicate"
    cost = Cost(200, 8)

    def run(self, output: Path, threads: int) -> None:
        total = sum(len(SignedShard.read(shard).keys) for shard in self.shards.values())
        ranges = key_ranges(self.index, self.count, total // (self.count * PASS_KEYS) + 1)
        edges = [0]
        with ExitStack() as stack:
            # One cluster may have more links than memory holds.
            files = [stack.enter_context(TemporaryFile(dir=output.parent)) for _ in range(3)]
            for low, high in ranges:
                for links in _links(self, low, high):
                    for file, column in zip(files, links, strict=True):
                        column.tofile(file)
                edges.append(files[0].tell() // 8)
            columns = [np.memmap(file, np.int64, "r") for file in files if edges[-1]]
            spans = (slice(*span) for span in pairwise(edges) if span[0] < span[1])
            Links(tuple(SortedTable.of(*(x[span] for x in columns)) for span in spans)).write(
                output
            )


def _shared_keys(task: MatchTask, low: int, high: int) -> Array:
    """Return the keys in this range that several rows have, sorted."""
    parts = []
    for shard in task.shards.values():
        keys = SignedShard.read(shard).keys.between(low, high)[0]
        parts += [keys[:2], keys[2:][keys[2:] != keys[:-2]]]  # each at most twice
    keys = np.sort(np.concatenate(parts))
    return np.unique(keys[1:][keys[1:] == keys[:-1]])


def _links(task: MatchTask, low: int, high: int) -> Iterator[tuple[Array, Array, Array]]:
    """Yield later rows in order, the earlier rows that they match, and the latter's places."""
    shared = _shared_keys(task, low, high)
    firsts = np.empty((len(shared), WORDS + 3), np.uint64)
    first_ids = np.full(len(shared), -1)
    with_that_first = np.empty(len(shared), np.int64)  # one key stands for all of a first row's
    for number, file in task.shards.items() if len(shared) else ():
        shard = SignedShard.read(file)
        keys, records = shard.keys.between(low, high)
        at = positions_in(shared, keys)
        both = np.sort((records.astype(np.int64) << 32 | at)[at >= 0])
        records, at = both >> 32, both % 2**32
        new = np.flatnonzero(first_ids[at] < 0)
        new = new[np.unique(at[new], return_index=True)[1]]
        firsts[at[new]] = found = shard.take(records[new])
        first_ids[at[new]] = row_ids(number, found[:, ROW].astype(np.int64))
        # A row's bands mostly lead to the same first row, and one comparison serves them all.
        _, earliest, own_first = np.unique(
            first_ids[at[new]], return_index=True, return_inverse=True
        )
        with_that_first[at[new]] = at[new[earliest[own_first]]]
        both = np.sort(records << 32 | with_that_first[at])
        both = both[np.diff(both, prepend=-1) > 0]
        records, at = both >> 32, both % 2**32
        for start in range(0, len(at), _COMPARED):
            compared, theirs = shard.take(records[start:][:_COMPARED]), at[start:][:_COMPARED]
            later = row_ids(number, compared[:, ROW].astype(np.int64))
            earlier = first_ids[theirs]
            is_link = similarity(compared[:, :WORDS], firsts[theirs, :WORDS]) >= task.threshold
            is_link &= later != earlier
            yield later[is_link], earlier[is_link], firsts[theirs[is_link], PLACE].astype(np.int64)
