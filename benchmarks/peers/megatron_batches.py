"""Megatron-Core's GPTDataset, without the attention mask and the resets that slow it."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
from megatron.core.datasets.indexed_dataset import IndexedDataset
from megatron.core.datasets.utils import Split
from torch.utils.data import DataLoader

from benchmarks.peers import epochs


def packed(
    folder: Path, artifact: str, eos: int, vocabulary: int, batch_size: int, seq_len: int
) -> dict[str, Any]:
    """Megatron shuffles into an index before training starts, and that is not timed."""
    prefix = folder / "text"
    epochs.write_indexed(prefix, *epochs.stored(Path(artifact), "text", [], [eos]), megatron=True)
    config = GPTDatasetConfig(
        random_seed=0,
        sequence_length=seq_len,
        blend=([str(prefix)], None),
        split="1,0,0",
        path_to_cache=str(folder / "cache"),
        tokenizer=SimpleNamespace(eod=eos, vocab_size=vocabulary, unique_identifiers={}),
        reset_position_ids=False,
        reset_attention_mask=False,
        eod_mask_loss=False,
        create_attention_mask=False,
    )
    indexed = IndexedDataset(str(prefix))
    documents = np.arange(len(indexed), dtype=np.int32)
    dataset = GPTDataset(indexed, str(prefix), documents, None, Split.train, config)
    loader = DataLoader(dataset, batch_size)
    counts = sum(np.bincount(b["tokens"].ravel(), minlength=vocabulary) for b in loader)
    return {"seconds": epochs.epoch_seconds(lambda: loader), "counts": np.array(counts).tolist()}
