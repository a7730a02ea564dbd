"""Megatron-Core's GPTDataset and blends of it, without the mask and the resets that slow it."""

import os
import time
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch.distributed as dist
from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
from megatron.core.datasets.indexed_dataset import IndexedDataset
from megatron.core.datasets.utils import Split
from torch.utils.data import DataLoader

from benchmarks.peers import epochs


def _written(folder: Path, artifact: str, eos: int) -> str:
    prefix = folder / "text"
    epochs.write_indexed(prefix, *epochs.stored(Path(artifact), "text", [], [eos]), megatron=True)
    return str(prefix)


def _config(folder: Path, blend: Any, eos: int, vocabulary: int, seq_len: int) -> GPTDatasetConfig:
    return GPTDatasetConfig(
        random_seed=0,
        sequence_length=seq_len,
        blend=blend,
        split="1,0,0",
        path_to_cache=str(folder / "cache"),
        tokenizer=SimpleNamespace(eod=eos, vocab_size=vocabulary, unique_identifiers={}),
        reset_position_ids=False,
        reset_attention_mask=False,
        eod_mask_loss=False,
        create_attention_mask=False,
    )


def packed(
    folder: Path, artifact: str, eos: int, vocabulary: int, batch_size: int, seq_len: int
) -> dict[str, Any]:
    """Megatron shuffles into an index before training starts, and that is not timed."""
    prefix = _written(folder, artifact, eos)
    config = _config(folder, ([prefix], None), eos, vocabulary, seq_len)
    indexed = IndexedDataset(prefix)
    documents = np.arange(len(indexed), dtype=np.int32)
    dataset = GPTDataset(indexed, prefix, documents, None, Split.train, config)
    loader = DataLoader(dataset, batch_size)
    counts = sum(np.bincount(b["tokens"].ravel(), minlength=vocabulary) for b in loader)
    return {"seconds": epochs.epoch_seconds(lambda: loader), "counts": np.array(counts).tolist()}


def blended(
    folder: Path,
    artifact: str,
    eos: int,
    vocabulary: int,
    batch_size: int,
    seq_len: int,
    weights: list[float],
    samples: int,
    steps: int,
) -> dict[str, Any]:
    """By the builder that Megatron's training uses. `seconds` are those of `steps` batches."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"  # a blend needs a process group, here of one
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    blend = [_written(folder, artifact, eos)] * len(weights), weights
    began, config = time.perf_counter(), _config(folder, blend, eos, vocabulary, seq_len)
    builder = BlendedMegatronDatasetBuilder(GPTDataset, [samples, 0, 0], lambda: True, config)
    dataset = builder.build()[0]
    batches = iter(DataLoader(dataset, batch_size))
    next(batches)
    return {
        "start": time.perf_counter() - began,
        "seconds": epochs.epoch_seconds(lambda: islice(batches, steps)),
        "counts": np.bincount(dataset.dataset_index[: steps * batch_size]).tolist(),
        "index_bytes": sum(path.stat().st_size for path in (folder / "cache").glob("*.npy")),
    }
