"""Batches

Rates are real tokens (with BOS and EOS, without padding) per CPU second of one process, over whole
epochs with default options. Our times include planning each epoch; the peers' do not.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import loaders
from benchmarks.options import ROOT, Options
from benchmarks.peers import epochs
from benchmarks.project import BUILD
from benchmarks.results import Result, report
from benchmarks.synthetic import synthetic_artifact
from benchmarks.timing import run

MAX_TOKENS = 4096
PACKED = {"batch_size": 8, "seq_len": 2048}
RATE = "million tokens/s"
PAIR_PEERS = (
    ("fairseq", "pairs", "fairseq", 100),
    ("huggingface", "seq2seq", "HF datasets, DataCollatorForSeq2Seq", 50),
    ("huggingface", "pairs", "HF datasets, a tuned NumPy collate", 50),
)


@dataclass(frozen=True)
class Peers:
    python: Path
    scratch: Path

    def run(self, module: str, function: str, **arguments: object) -> dict[str, Any]:
        command = [self.python, "-m", "benchmarks.peers.run_batches", f"{module}_batches", function]
        job = json.dumps(arguments, default=str)
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        done = subprocess.run(
            [*command, job, self.scratch], cwd=ROOT, env=environment, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{done.stderr}\n{module} failed in {self.python}.")
        result: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
        return result


def build(data: Path, scratch: Path) -> Path:
    """Returns the store. A second run finds its work done."""
    bpe = {"type": "sentencepiece", "model": "bpe", "vocab_size": 8000}
    bytelevel = {"type": "bytelevel", "vocab_size": 8000}
    corpora = {
        "multi30k": ("multi30k/train", {"format": "parallel", "langs": ["de", "en"]}),
        "leipzig": ("leipzig", {"format": "leipzig", "lang": "de"}),
        "books": ("books", {"format": "documents", "lang": "en"}),
    }
    config = {
        "corpora": {
            name: {**keys, "splits": {"train": str(data / path)}}
            for name, (path, keys) in corpora.items()
        },
        "datasets": {
            "multi30k": {"corpora": ["multi30k"], "pairs": [["de", "en"]], "tokenizer": bpe},
            "leipzig": {"corpora": ["leipzig"], "lang": "de", "tokenizer": bytelevel},
            "books": {"corpora": ["books"], "lang": "en", "tokenizer": bpe},
        },
    }
    (folder := scratch / "batches").mkdir(exist_ok=True)
    (folder / "config.yaml").write_text(json.dumps(config))
    run(BUILD, folder)
    return folder / "store"


def rates(work: str, peer: str, tokens: int, ours: float, theirs: float, target: float) -> Result:
    """From each side's seconds for an epoch of `tokens`."""
    return Result(work, RATE, tokens / ours / 1e6, peer, tokens / theirs / 1e6, target)


def require_equal(equal: bool, peer: str) -> None:
    if not equal:
        sys.exit(f"An epoch of {peer} holds other tokens than ours, so the times do not compare.")


def pairs(peers: Peers, data: loaders.Artifact, quick: bool) -> Iterator[Result]:
    loader = loaders.PairLoader(data["train"], max_tokens=MAX_TOKENS)
    ids = {"pad": data.tokenizers["target"].pad_id, "eos": data.tokenizers["target"].eos_id}
    tokens = sum(int(batch["source_len"].sum() + batch["target_len"].sum()) for batch in loader)
    checksum = epochs.checksum(((batch["source"], batch["target"]) for batch in loader), ids["pad"])
    for module, function, peer, target in PAIR_PEERS[-1:] if quick else PAIR_PEERS:
        theirs = peers.run(module, function, artifact=data.path, max_tokens=MAX_TOKENS, **ids)
        require_equal(theirs["checksum"] == checksum, peer)
        ours = epochs.epoch_seconds(lambda: loader)
        yield rates("Pair batches, Multi30k", peer, tokens, ours, theirs["seconds"], target)


def masked(peers: Peers, data: loaders.Artifact) -> Result:
    loader = loaders.MaskedLoader(data["train"], max_tokens=MAX_TOKENS)
    tokenizer, peer = data.tokenizers["text"], "HF DataCollatorForLanguageModeling"
    theirs = peers.run(
        "huggingface", "masked", artifact=data.path, tokenizer=tokenizer.path, max_tokens=MAX_TOKENS
    )
    rows = ([b["input_ids"].where(b["labels"] < 0, b["labels"])] for b in loader)
    require_equal(theirs["checksum"] == epochs.checksum(rows, tokenizer.pad_id), peer)
    tokens = sum(int(batch["attention_mask"].sum()) for batch in loader)
    ours = epochs.epoch_seconds(lambda: loader)
    return rates("Masked batches, Leipzig", peer, tokens, ours, theirs["seconds"], 30)


def packed(peers: Peers, data: loaders.Artifact, corpus: str) -> Result:
    loader = loaders.PackedLoader(
        data["train"],
        batch_size=8,
        seq_len=PACKED["seq_len"],
        bos=False,  # as Megatron packs
    )
    tokenizer, peer = data.tokenizers["text"], "Megatron-Core GPTDataset"
    ids = {"eos": tokenizer.eos_id, "vocabulary": len(tokenizer)}
    theirs = peers.run("megatron", "packed", artifact=data.path, **ids, **PACKED)
    counts = np.bincount(torch.cat([b["input_ids"].ravel() for b in loader]), None, len(tokenizer))
    # The orders differ, and with them the part of a row that each side leaves out at the end.
    require_equal(np.abs(counts - theirs["counts"]).sum() <= 2 * PACKED["seq_len"], peer)
    ours = epochs.epoch_seconds(lambda: loader)
    work = f"Packed batches of 8 x 2,048, {corpus}"
    return rates(work, peer, int(counts.sum()), ours, theirs["seconds"], 10)


def first_batches(peers: Peers, options: Options) -> Iterator[Result]:
    """On synthetic rows, by the wall clock, with the files in the page cache and imports done."""

    def open_and_draw(artifact: Path) -> object:
        batches = iter(loaders.PairLoader(loaders.load(artifact)["train"], max_tokens=MAX_TOKENS))
        return batches, next(batches)

    few, many = options.scaled(10**6), options.scaled(10**7)
    artifacts = [synthetic_artifact(peers.scratch, rows) for rows in (few, many)]
    # The sizes take turns, so that a slow spell of the machine falls on both.
    times = [
        [epochs.first_batch_seconds(partial(open_and_draw, path), 3) for path in artifacts]
        for _ in range(15)
    ]
    small, large = (1e3 * np.median(times, axis=0)).tolist()
    work = f"Open to first batch, {many:,} rows"
    yield Result(work, "ms", large, f"ours at {few:,} rows", small, 0.5)
    if not options.quick:
        keys = {"pad": 1, "eos": 2, "max_tokens": MAX_TOKENS}
        theirs = peers.run("fairseq", "first_batch", artifact=artifacts[1], **keys)["seconds"]
        yield Result(work, "ms", large, "fairseq", 1e3 * theirs, 20)


def copy_rate() -> float:
    """The limit: uint16 to int64, in batches of the packed size."""
    batches = np.ones((512, 8 * 2048), np.uint16)
    return batches.size / epochs.epoch_seconds(lambda: (b.astype(np.int64) for b in batches)) / 1e6


def epoch_rates(peers: Peers, store: Path, quick: bool) -> Iterator[Result]:
    yield from pairs(peers, loaders.load(store / "multi30k"), quick)
    yield masked(peers, loaders.load(store / "leipzig"))
    yield packed(peers, loaders.load(store / "books"), "books")
    yield packed(peers, loaders.load(store / "leipzig"), "sentences")


def measure(options: Options) -> Iterator[Result]:
    torch.set_num_threads(1)
    peers, store = Peers(options.peers, options.scratch), build(options.data, options.scratch)
    # First: once a large array has been freed, glibc stops returning small ones' pages to the
    # system after each use. Any training process, and each peer here, is past that point.
    limit = copy_rate()
    yield Result("A bare copy of uint16 to int64", RATE, limit)
    for result in epoch_rates(peers, store, options.quick):
        yield replace(result, note=f"{result.ours / limit:.1%} of a bare copy")
    yield from first_batches(peers, options)


if __name__ == "__main__":
    report("batches", __doc__, measure)
