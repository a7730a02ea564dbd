"""litData: write documents' ids as its chunks, and time an epoch of packed rows over them.

python -m benchmarks.peers.litdata_epoch write IDS OFFSETS FOLDER | read FOLDER
"""

import json
import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from litdata.streaming import Cache, StreamingDataLoader, StreamingDataset, TokensLoader

from benchmarks.disk import bytes_read

ROWS, SEQ_LEN = 8, 2048


def write(ids_file: str, offsets_file: str, folder: str) -> None:
    """Runs of about 100,000 ids are its items, which saves it a Python call for each document."""
    ids, offsets = np.load(ids_file, "r"), np.load(offsets_file)
    cache = Cache(folder, chunk_bytes="8MB", item_loader=TokensLoader())
    cuts = np.unique(
        np.append(offsets[offsets.searchsorted(np.arange(0, len(ids), 100_000))], len(ids))
    )
    for number, (start, stop) in enumerate(pairwise(cuts)):
        cache[number] = np.array(ids[start:stop])
    cache.done()
    cache.merge()


def read(folder: str) -> None:
    start, before, first, tokens = time.perf_counter(), bytes_read(), None, 0
    data = StreamingDataset(folder, item_loader=TokensLoader(block_size=SEQ_LEN), shuffle=True)
    for batch in StreamingDataLoader(data, batch_size=ROWS):
        tokens += torch.as_tensor(batch).long().numel()
        first = first or (time.perf_counter() - start, bytes_read() - before)
    print(json.dumps([tokens, time.perf_counter() - start, bytes_read() - before, *first]))


if __name__ == "__main__":
    Path(sys.argv[-1]).mkdir(exist_ok=True)
    {"write": write, "read": read}[sys.argv[1]](*sys.argv[2:])
