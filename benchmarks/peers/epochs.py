"""What both sides of the batch benchmark share: the stored rows, the clock and the checksum.

The peers' interpreter has no corpusmill, so this reads an artifact's arrays with NumPy alone.
"""

import json
import statistics
import time
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

REPEATS = 3
SECONDS = 1.0  # a quick epoch is repeated until this much has passed


def stored(artifact: Path, column: str, first: list[int], last: list[int]) -> tuple[Any, Any]:
    """A column of train as flat ids and offsets, with `first` and `last` around each row."""
    manifest = json.loads((artifact / "manifest.json").read_bytes())
    files = [load_file(artifact / name) for name in manifest["segments"]["splits/train"]["files"]]
    ids = np.concatenate([file[f"{column}.ids"] for file in files])
    lengths = [np.diff(file[f"{column}.ids.offsets"]) for file in files]
    offsets = np.concatenate([[0], *lengths]).cumsum()
    offsets += np.arange(len(offsets)) * len(first + last)
    marked, is_text = np.empty(offsets[-1], ids.dtype), np.ones(offsets[-1], bool)
    for places, marks in (offsets[:-1], first), (offsets[1:] - 1, last):
        for mark in marks:
            marked[places], is_text[places] = mark, False
    marked[is_text] = ids
    return marked, offsets


def epoch_seconds(epoch: Callable[[], Iterable[object]]) -> float:
    """The median CPU time, of all threads, that it takes to draw an epoch's batches."""
    times: list[float] = []
    while len(times) < REPEATS or sum(times) < SECONDS:
        start = time.process_time()
        for _ in epoch():
            pass
        times.append(time.process_time() - start)
    return statistics.median(times)


def first_batch_seconds(open_and_draw: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        kept = open_and_draw()  # so that letting go of it is not timed
        times.append(time.perf_counter() - start)
        del kept
    return statistics.median(times)


def checksum(batches: Iterable[Iterable[Any]], pad: int) -> int:
    """Of the rows of each batch's tensors, side by side, whatever their order and padding."""
    total = 0
    for tensors in batches:
        rows = np.concatenate([np.asarray(tensor, np.int64) for tensor in tensors], axis=1)
        total += sum(zlib.crc32(row[row != pad].tobytes()) for row in rows)
    return total


def budget_batches(lengths: Any, max_tokens: int) -> list[list[int]]:
    """Rows by length under a budget, for a peer that cannot plan this itself. It is not timed."""
    batches: list[list[int]] = [[]]
    for row in np.argsort(lengths, kind="stable").tolist():
        if (len(batches[-1]) + 1) * lengths[row] > max_tokens:
            batches.append([])
        batches[-1].append(row)
    return [batches[i] for i in np.random.default_rng(0).permutation(len(batches))]


def write_indexed(prefix: Path, ids: Any, offsets: Any, *, megatron: bool) -> None:
    """The .bin and .idx of fairseq or Megatron. Their own writers take minutes at this size."""
    rows = len(offsets) - 1
    ids.astype("<u2", copy=False).tofile(f"{prefix}.bin")
    with Path(f"{prefix}.idx").open("wb") as index:
        index.write(b"MMIDIDX\0\0" + (1).to_bytes(8, "little") + b"\x08")
        np.array([rows, rows + 1] if megatron else [rows], "<u8").tofile(index)
        np.diff(offsets).astype("<i4").tofile(index)
        (offsets[:-1] * 2).astype("<i8").tofile(index)
        if megatron:
            np.arange(rows + 1, dtype="<i8").tofile(index)
