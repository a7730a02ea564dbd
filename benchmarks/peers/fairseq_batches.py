"""fairseq's LanguagePairDataset over its memory-mapped files, batched as its tasks batch it."""

from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from fairseq.data import LanguagePairDataset
from fairseq.data.indexed_dataset import MMapIndexedDataset

from benchmarks.peers import epochs

COLUMNS = "source", "target"


def _convert(artifact: str, folder: Path, eos: int) -> None:
    for column in COLUMNS:
        ids, offsets = epochs.stored(Path(artifact), column, [], [eos])
        epochs.write_indexed(folder / column, ids, offsets, megatron=False)


def _open(folder: Path, pad: int, eos: int, max_tokens: int) -> tuple[Any, list[Any]]:
    source, target = (MMapIndexedDataset(str(folder / column)) for column in COLUMNS)
    ids = SimpleNamespace(pad=lambda: pad, eos=lambda: eos, unk=lambda: 3)
    dataset = LanguagePairDataset(
        source, source.sizes, ids, target, target.sizes, ids, left_pad_source=False
    )
    return dataset, dataset.batch_by_size(dataset.ordered_indices(), max_tokens=max_tokens)


def _draw(dataset: Any, batches: list[Any]) -> Iterator[dict[str, Any]]:
    for number in np.random.default_rng(0).permutation(len(batches)):
        yield dataset.collater([dataset[row] for row in batches[number]])


def pairs(folder: Path, artifact: str, pad: int, eos: int, max_tokens: int) -> dict[str, Any]:
    """fairseq plans its batches once for all epochs, so planning is not timed."""
    _convert(artifact, folder, eos)
    opened = _open(folder, pad, eos, max_tokens)
    rows = ((b["net_input"]["src_tokens"], b["target"]) for b in _draw(*opened))
    seconds = epochs.epoch_seconds(lambda: _draw(*opened))
    return {"seconds": seconds, "checksum": epochs.checksum(rows, pad)}


def first_batch(folder: Path, artifact: str, pad: int, eos: int, max_tokens: int) -> dict[str, Any]:
    def open_and_draw() -> object:
        opened = _open(folder, pad, eos, max_tokens)
        return opened, next(_draw(*opened))

    _convert(artifact, folder, eos)
    return {"seconds": epochs.first_batch_seconds(open_and_draw, epochs.REPEATS)}
