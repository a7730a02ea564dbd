"""An epoch of shuffled rows that were packed beforehand, by litData, Zephon or grain.

python -m benchmarks.peers.packed PEER write FOLDER IDS
python -m benchmarks.peers.packed PEER read FOLDER

Reading prints, as JSON, the tokens and the seconds from opening the files to the last batch.
"""

import json
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import grain
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from litdata.streaming import Cache, StreamingDataLoader, StreamingDataset, TokensLoader
from zephon import Pipeline
from zephon.build_index import build_index
from zephon.io import Dataset
from zephon.work import StaticMixtureWorkSource

BATCH_SIZE, SEQ_LEN = 8, 2048
FILE_ROWS = 2048  # 8 MB of ids


def write_litdata(folder: Path, rows: Any) -> None:
    cache = Cache(str(folder), chunk_bytes="8MB", item_loader=TokensLoader())
    for number, start in enumerate(range(0, len(rows), 64)):
        cache[number] = rows[start : start + 64].flatten()
    cache.done()
    cache.merge()


def read_litdata(folder: Path) -> Iterable[Any]:
    data = StreamingDataset(str(folder), item_loader=TokensLoader(SEQ_LEN), shuffle=True)
    return StreamingDataLoader(data, batch_size=BATCH_SIZE)


def write_zephon(folder: Path, rows: Any) -> None:
    """A row is one value of bytes, which spares Zephon a Python number for each id."""
    for start in range(0, len(rows), FILE_ROWS):
        table = pa.table({"ids": [row.tobytes() for row in rows[start : start + FILE_ROWS]]})
        pq.write_table(table, folder / f"{start:012}.parquet", compression="none")
    build_index("parquet", folder, progress=False)


def read_zephon(folder: Path) -> Iterable[Any]:
    data = Dataset.from_path("train", str(folder))
    chunk_size = min(len(data), 16_384)  # its default, which a trial's few rows would not fill
    work = StaticMixtureWorkSource([data], {"train": 1.0}, chunk_size, shuffle_within_shard=True)
    for batch in Pipeline(work).batch(microbatch_size=BATCH_SIZE):
        yield np.stack([np.frombuffer(row.payload["ids"], np.uint16) for row in batch.records])


def write_grain(folder: Path, rows: Any) -> None:
    np.save(folder / "rows.npy", rows)


def read_grain(folder: Path) -> Iterable[Any]:
    """grain's reading threads only slow a mapped array down."""
    rows = grain.MapDataset.source(np.asarray(np.load(folder / "rows.npy", "r")))
    return rows.shuffle(0).batch(BATCH_SIZE).to_iter_dataset(grain.ReadOptions(0, 0))


def main(peer: str, action: str, folder: str, ids_file: str = "") -> None:
    function = globals()[f"{action}_{peer.lower()}"]
    if action == "write":
        ids = np.load(ids_file, "r")
        function(Path(folder), ids[: len(ids) // SEQ_LEN * SEQ_LEN].reshape(-1, SEQ_LEN))
        return
    start = time.perf_counter()
    tokens = sum(torch.as_tensor(batch).long().numel() for batch in function(Path(folder)))
    print(json.dumps([tokens, time.perf_counter() - start]))


if __name__ == "__main__":
    main(*sys.argv[1:])
