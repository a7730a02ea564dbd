"""A MinHash signature for each row of a shard that is still in, and the keys of its bands."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.arrays import order_of_hashes, text_hashes
from corpusmill.cleaning.signatures import WORDS, band_keys, combined, signatures
from corpusmill.shards.compared import ComparedText
from corpusmill.shards.near import SignedShard
from corpusmill.shards.places import places
from corpusmill.shards.sorted_table import SortedTable
from corpusmill.shards.task import Task
from corpusmill.shards.text import TextShard
from corpusmill.shards.verdicts import VerdictFiles

_BLOCK_ROWS = 2048  # their minima fit in the processor's cache


class SignTask(Task):
    text: TextShard  # as read
    prepared: ComparedText  # after the hook
    verdicts: VerdictFiles
    n: int
    band_size: int

    is_reusable = True


def run(task: SignTask, output: Path, threads: int) -> None:
    from corpusmill.cleaning.shingles import sketches

    # Rows of other languages are never copies of these.
    salt = text_hashes(pa.array([" ".join(task.text.columns)], pa.large_string()))[0, 0]
    stays, every = task.verdicts.read().stays, places(task.text.read())
    records = np.empty((stays.sum(), WORDS + 3), np.uint64)
    bands, wholes = np.empty((len(records), 8 * WORDS // task.band_size), np.uint64), []
    count, sides = 0, np.argsort(task.text.columns)  # so that both directions keep the same rows
    for block, columns in task.prepared.blocks():
        kept = np.flatnonzero(stays[block])
        for rows in np.split(kept, range(_BLOCK_ROWS, len(kept), _BLOCK_ROWS)):
            minima, has_words = sketches([columns[side].take(rows) for side in sides], task.n)
            minima, rows = minima[has_words], block.start + rows[has_words]
            own = slice(count, count := count + len(rows))
            records[own] = SignedShard.records_of(signatures(minima), rows, every[rows])
            bands[own] = band_keys(minima, task.band_size, salt)
            wholes.append(combined(minima.view(np.uint64), salt))
    # The whole signature is a band too. A row that repeats one needs no other band, as in those it
    # would fare as the first row with that signature does.
    whole = np.concatenate([np.empty(0, np.uint64), *wholes])
    firsts = np.unique(whole, return_index=True)[1].astype(np.uint32)
    keys = np.concatenate([whole, bands[firsts].ravel()])
    numbers = np.concatenate([np.arange(count, dtype=np.uint32), firsts.repeat(bands.shape[1])])
    order = order_of_hashes(keys)
    SignedShard(SortedTable.of(keys[order], numbers[order]), records[:count]).write(output)
