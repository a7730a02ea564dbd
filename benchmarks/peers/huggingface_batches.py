"""Hugging Face datasets, memory-mapped and read a batch at a time, in its fastest format."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import torch
from tokenizers import Tokenizer, models
from transformers import (
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    DataCollatorForSeq2Seq,
    PreTrainedTokenizerFast,
)

from benchmarks.peers import epochs

FORMATS = None, "numpy", "torch"


def _saved(folder: Path, columns: dict[str, tuple[Any, Any]]) -> Any:
    datasets.disable_progress_bars()
    lists = {
        name: pa.ListArray.from_arrays(offsets.astype(np.int32), ids.astype(np.int32))
        for name, (ids, offsets) in columns.items()
    }
    datasets.Dataset(pa.table(lists)).save_to_disk(folder / "dataset")
    return datasets.load_from_disk(folder / "dataset")


def _fastest(dataset: Any, draw: Callable[[Any, list[Any]], Iterator[Any]], batches: Any) -> Any:
    """An epoch in the format that is fastest on its first few batches."""
    views = [dataset.with_format(name) for name in FORMATS]
    best = min(views, key=lambda view: epochs.epoch_seconds(partial(draw, view, batches[:5])))
    return partial(draw, best, batches)


def _pair_epoch(folder: Path, artifact: str, eos: int, max_tokens: int, draw: Any) -> Any:
    names = {"input_ids": "source", "labels": "target"}
    columns = {name: epochs.stored(Path(artifact), side, [], [eos]) for name, side in names.items()}
    lengths = np.maximum(*(np.diff(offsets) for _, offsets in columns.values()))
    return _fastest(_saved(folder, columns), draw, epochs.budget_batches(lengths, max_tokens))


def seq2seq(folder: Path, artifact: str, pad: int, eos: int, max_tokens: int) -> dict[str, Any]:
    """With the collator that transformers ships. Its tokenizer only has to know the pad id."""
    words = Tokenizer(models.WordLevel({str(id): id for id in range(pad + 1)}))
    fast = PreTrainedTokenizerFast(tokenizer_object=words, pad_token=str(pad))
    collator = DataCollatorForSeq2Seq(fast, label_pad_token_id=pad)

    def draw(view: Any, batches: list[Any]) -> Iterator[Any]:
        return (collator(view.__getitems__(batch)) for batch in batches)

    epoch = _pair_epoch(folder, artifact, eos, max_tokens, draw)
    checksum = epochs.checksum(((b["input_ids"], b["labels"]) for b in epoch()), pad)
    return {"seconds": epochs.epoch_seconds(epoch), "checksum": checksum}


def pairs(folder: Path, artifact: str, pad: int, eos: int, max_tokens: int) -> dict[str, Any]:
    """With a collate function written for speed."""

    def padded(rows: Any) -> torch.Tensor:
        matrix = np.full((len(rows), max(map(len, rows))), pad, np.int64)
        for line, row in zip(matrix, rows, strict=True):
            line[: len(row)] = row
        return torch.from_numpy(matrix)

    def draw(view: Any, batches: list[Any]) -> Iterator[list[torch.Tensor]]:
        """The tensors of our batch, and of fairseq's."""
        for batch in batches:
            sides = view[batch].values()
            source, target = map(padded, sides)
            target_input = target.roll(1, 1).masked_fill_(target == pad, pad)
            target_input[:, 0] = eos
            yield [source, target, target_input, *(torch.tensor([*map(len, s)]) for s in sides)]

    epoch = _pair_epoch(folder, artifact, eos, max_tokens, draw)
    checksum = epochs.checksum((batch[:2] for batch in epoch()), pad)
    return {"seconds": epochs.epoch_seconds(epoch), "checksum": checksum}


def masked(folder: Path, artifact: str, tokenizer: str, max_tokens: int) -> dict[str, Any]:
    """The mask of special tokens is stored too, as the collator's documentation advises."""
    fast = AutoTokenizer.from_pretrained(tokenizer)
    collator = DataCollatorForLanguageModeling(fast)

    def draw(view: Any, batches: list[Any]) -> Iterator[Any]:
        return (collator(view.__getitems__(batch)) for batch in batches)

    ids, offsets = epochs.stored(Path(artifact), "text", [fast.bos_token_id], [fast.eos_token_id])
    special = np.isin(ids, fast.all_special_ids)
    dataset = _saved(
        folder, {"input_ids": (ids, offsets), "special_tokens_mask": (special, offsets)}
    )
    epoch = _fastest(dataset, draw, epochs.budget_batches(np.diff(offsets), max_tokens))
    rows = ([b["input_ids"].where(b["labels"] < 0, b["labels"])] for b in epoch())
    checksum = epochs.checksum(rows, fast.pad_token_id)
    return {"seconds": epochs.epoch_seconds(epoch), "checksum": checksum}
