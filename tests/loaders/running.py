"""Runs of several ranks that are stopped and resumed, for the tests of mixes and changes."""

import json
from itertools import islice

import numpy as np

from loaders import CausalLoader, MaskedLoader, PackedLoader, PairLoader, WindowLoader
from tests.loaders.making import TEXT, split_of, tokenizer

# By name: the loader, whether it reads pairs, and its options for a budget of `n`.
ROW_KINDS = {
    "tokens": (PairLoader, True, lambda n: {"max_tokens": 15 * n}),
    "pairs": (PairLoader, True, lambda n: {"batch_size": n}),
    "mixed": (PairLoader, True, lambda n: {"batch_size": n, "mix_pairs": True}),
    "bucket": (PairLoader, True, lambda n: {"batch_size": n, "bucket": True}),
    "masked": (MaskedLoader, False, lambda n: {"max_tokens": 35 * n, "max_rows": 3 * n}),
    "masked rows": (MaskedLoader, False, lambda n: {"batch_size": n}),
    "causal": (CausalLoader, False, lambda n: {"max_tokens": 35 * n}),
    "causal pairs": (CausalLoader, True, lambda n: {"batch_size": n}),
}
# Likewise for a length of `width`.
TOKEN_KINDS = {
    "packed": (PackedLoader, lambda width: {"seq_len": width, "bos": False}),
    "isolated": (PackedLoader, lambda width: {"seq_len": width, "isolate": True, "bos": True}),
    "whole": (PackedLoader, lambda width: {"seq_len": width, "cut": False, "bos": False}),
    "windows": (WindowLoader, lambda width: {"seq_len": width, "tail": "drop"}),
    "padded windows": (WindowLoader, lambda width: {"seq_len": width, "tail": "pad"}),
    "causal chunks": (CausalLoader, lambda width: {"max_len": width}),
    "chunks": (
        MaskedLoader,
        lambda width: {"max_len": width, "chunk": True, "mask_probability": 0},
    ),
}


def run(make, world_size=1, state=None, steps=None, strict=False):
    """The batches of so many steps of all ranks (else of the epoch's rest), and the state."""
    ranks = [make(rank=rank, world_size=world_size, prefetch=0) for rank in range(world_size)]
    for loader in ranks if state else ():
        loader.load_state_dict(json.loads(json.dumps(state, allow_nan=False)), strict=strict)
    loops = ranks if steps is None else [loader.forever() for loader in ranks]
    batches = [batch for step in islice(zip(*loops, strict=True), steps) for batch in step]
    states = [loader.state_dict() for loader in ranks]
    assert all(own == states[0] for own in states)
    return batches, states[0]


def places(lengths, first=TEXT, **options):
    """Documents whose ids count up from `first`, so that each token can be told from all others."""
    edges = first + np.cumsum([0, *lengths])
    rows = list(map(np.arange, edges[:-1], edges[1:]))
    return split_of(text=rows, vocabulary=tokenizer(size=20_000), **options)


def learnt(batch):
    """The text in a batch: without fillers, and without a token that is there only as context."""
    rows = batch["index"] >= 0
    if "tokens" in batch:
        ids = batch["tokens"][rows][..., 1:]
        return ids[ids >= TEXT].numpy()
    ids = batch["input_ids"][rows]
    if "attention_mask" in batch and (batch["labels"] != -100).any():  # a causal model's rows
        ids = batch["labels"][rows]
    if "attention_mask" not in batch and "position_ids" not in batch:
        ids = batch["labels"][rows]
    return ids[ids >= TEXT].numpy()


def rows_by_source(batches, sources):
    found = [[] for _ in range(sources)]
    for batch in batches:
        for source, row in zip(
            batch["source_index"].tolist(), batch["index"].tolist(), strict=True
        ):
            if row >= 0:
                found[source].append(row)
    return found


def real_tokens(batch):
    """By row."""
    if "source_len" in batch:
        return (batch["source_len"] + batch["target_len"]).numpy()
    return batch["attention_mask"].sum(1).numpy()
