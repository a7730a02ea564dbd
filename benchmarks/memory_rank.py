"""One rank of benchmarks.memory. Each loader imports only what it needs, as that is measured."""

import sys
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

RANKS = 4
WORKERS = 2
COLUMNS = ("source", "target")
MAX_TOKENS = 4096
BATCH_SIZE = 160  # about as many rows as that budget holds


def corpusmill(artifact: Path, rank: int) -> Any:
    import loaders

    train = loaders.load(artifact)["train"]
    return loaders.PairLoader(
        train, max_tokens=MAX_TOKENS, rank=rank, world_size=RANKS, num_workers=WORKERS
    )


def list_of_tensors(artifact: Path, rank: int) -> Any:
    """What a hand-written data script keeps: two int64 tensors for each row, in every rank."""
    import numpy as np
    import torch

    from benchmarks.stored import joined_ids

    def tensors(column: str) -> Iterator[torch.Tensor]:
        stored = joined_ids(artifact, column)
        ids, offsets = stored.values.astype(np.int64), stored.offsets
        return (torch.from_numpy(ids[a:b]).clone() for a, b in pairwise(offsets))

    return stock_loader(list(zip(*map(tensors, COLUMNS), strict=True)), rank, pad_pairs)


def hugging_face(folder: Path, rank: int) -> Any:
    from datasets import Dataset

    return stock_loader(Dataset.from_file(str(folder / "train.arrow")), rank, pad_records)


def stock_loader(dataset: Any, rank: int, collate: Any) -> Any:
    from torch.utils.data import DataLoader, DistributedSampler

    sampler: Any = DistributedSampler(dataset, RANKS, rank)
    return DataLoader(dataset, BATCH_SIZE, sampler=sampler, num_workers=WORKERS, collate_fn=collate)


def pad_pairs(rows: list[Any]) -> dict[str, Any]:
    from torch.nn.utils.rnn import pad_sequence

    sides = zip(COLUMNS, zip(*rows, strict=True), strict=True)
    return {column: pad_sequence(list(side), batch_first=True) for column, side in sides}


def pad_records(rows: list[dict[str, list[int]]]) -> dict[str, Any]:
    import torch

    return pad_pairs([[torch.LongTensor(row[column]) for column in COLUMNS] for row in rows])


def write_arrow(artifact: Path, folder: Path) -> Path:
    """The same ids as `datasets` keeps them: int32 lists, in record batches of 1,000 rows."""
    import pyarrow as pa

    from benchmarks.stored import joined_ids

    ids = {column: joined_ids(artifact, column) for column in COLUMNS}
    table = pa.table(
        {c: pa.LargeListArray.from_arrays(r.offsets, r.values) for c, r in ids.items()}
    )
    schema = pa.schema({column: pa.list_(pa.int32()) for column in COLUMNS})
    folder.mkdir(exist_ok=True)
    with pa.ipc.new_stream(folder / "train.arrow", schema) as writer:
        for batch in table.to_batches(1000):
            writer.write_batch(pa.concat_batches([batch]).cast(schema))
    return folder


def hold(rows: int) -> None:
    print(rows, flush=True)
    sys.stdin.read()


def run(name: str, data: str, rank: str, seconds: str) -> None:
    makers = {
        "corpusmill": corpusmill,
        "list of tensors": list_of_tensors,
        "Hugging Face datasets": hugging_face,
    }
    loader = makers[name](Path(data), int(rank))
    rows, steps, deadline = 0, len(loader), time.monotonic() + float(seconds)
    for step, batch in enumerate(loader, 1):
        rows += len(batch["source"])
        if step == steps or time.monotonic() > deadline:
            hold(rows)  # inside the loop, so that the workers are still there
            break


if __name__ == "__main__":
    import torch

    torch.set_num_threads(1)
    if sys.argv[1] == "bare":
        hold(0)
    else:
        run(*sys.argv[1:])
