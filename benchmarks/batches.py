"""Batches beside their peers: python -m benchmarks.batches --peers PYTHON --dir SCRATCH

Rates are real tokens (with BOS and EOS, without padding) per CPU second of one process, over whole
epochs with default options. Our times include planning each epoch; the peers' do not.
"""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import loaders
from benchmarks.peers import epochs
from benchmarks.results import ROOT, Result, arguments, report
from benchmarks.synthetic import synthetic_artifact

MAX_TOKENS = 4096
PACKED = {"batch_size": 8, "seq_len": 2048}
RATE = "million tokens/s"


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
    (path := scratch / "config.yaml").write_text(json.dumps(config))
    command = [sys.executable, "-m", "corpusmill", "build", "--config", str(path)]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return scratch / "store"


def rates(work: str, peer: str, tokens: int, ours: float, theirs: float, target: float) -> Result:
    """From each side's seconds for an epoch of `tokens`."""
    return Result(
        work, peer, RATE, tokens / ours / 1e6, tokens / theirs / 1e6, theirs / ours, target
    )


def require_equal(equal: bool, peer: str) -> None:
    if not equal:
        sys.exit(f"An epoch of {peer} holds other tokens than ours, so the times do not compare.")


def pairs(peers: Peers, data: loaders.Artifact) -> list[Result]:
    loader = loaders.PairLoader(data["train"], max_tokens=MAX_TOKENS)
    ids = {"pad": data.tokenizers["target"].pad_id, "eos": data.tokenizers["target"].eos_id}
    tokens = sum(int(batch["source_len"].sum() + batch["target_len"].sum()) for batch in loader)
    checksum = epochs.checksum(((batch["source"], batch["target"]) for batch in loader), ids["pad"])
    results = []
    for module, function, peer, target in (
        ("fairseq", "pairs", "fairseq", 100),
        ("huggingface", "seq2seq", "HF datasets, DataCollatorForSeq2Seq", 50),
        ("huggingface", "pairs", "HF datasets, a tuned NumPy collate", 50),
    ):
        theirs = peers.run(module, function, artifact=data.path, max_tokens=MAX_TOKENS, **ids)
        require_equal(theirs["checksum"] == checksum, peer)
        ours = epochs.epoch_seconds(lambda: loader)
        results.append(
            rates("Pair batches, Multi30k", peer, tokens, ours, theirs["seconds"], target)
        )
    return results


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
    loader = loaders.PackedLoader(data["train"], batch_size=8, seq_len=PACKED["seq_len"])
    tokenizer, peer = data.tokenizers["text"], "Megatron-Core GPTDataset"
    ids = {"eos": tokenizer.eos_id, "vocabulary": len(tokenizer)}
    theirs = peers.run("megatron", "packed", artifact=data.path, **ids, **PACKED)
    counts = np.bincount(torch.cat([b["input_ids"].ravel() for b in loader]), None, len(tokenizer))
    # The orders differ, and with them the part of a row that each side leaves out at the end.
    require_equal(np.abs(counts - theirs["counts"]).sum() <= 2 * PACKED["seq_len"], peer)
    ours = epochs.epoch_seconds(lambda: loader)
    work = f"Packed batches of 8 x 2,048, {corpus}"
    return rates(work, peer, int(counts.sum()), ours, theirs["seconds"], 10)


def first_batches(peers: Peers) -> list[Result]:
    """On synthetic rows, by the wall clock, with the files in the page cache and imports done."""

    def open_and_draw(artifact: Path) -> object:
        batches = iter(loaders.PairLoader(loaders.load(artifact)["train"], max_tokens=MAX_TOKENS))
        return batches, next(batches)

    artifacts = [synthetic_artifact(peers.scratch, rows) for rows in (10**6, 10**7)]
    # The sizes take turns, so that a slow spell of the machine falls on both.
    times = [
        [epochs.first_batch_seconds(partial(open_and_draw, path), 3) for path in artifacts]
        for _ in range(15)
    ]
    small, large = (1e3 * np.median(times, axis=0)).tolist()
    options, results = {"pad": 1, "eos": 2, "max_tokens": MAX_TOKENS}, []
    for path, rows, ours, target in (artifacts[0], 1, small, None), (artifacts[1], 10, large, 20):
        theirs = 1e3 * peers.run("fairseq", "first_batch", artifact=path, **options)["seconds"]
        work = f"Open to first batch, {rows} million rows"
        results.append(Result(work, "fairseq", "ms", ours, theirs, theirs / ours, target))
    return [
        *results,
        Result(work, "ours at 1 million rows", "ms", large, small, small / large, 0.5),
    ]


def copy_rate() -> float:
    """The limit: uint16 to int64, in batches of the packed size."""
    batches = np.ones((512, 8 * 2048), np.uint16)
    return batches.size / epochs.epoch_seconds(lambda: (b.astype(np.int64) for b in batches)) / 1e6


def main() -> None:
    args = arguments(__doc__)
    torch.set_num_threads(1)
    peers = Peers(args.peers, args.dir)
    store = build(args.data, peers.scratch)
    # First: once a large array has been freed, glibc stops returning small ones' pages to the
    # system after each use. Any training process, and each peer here, is past that point.
    limit = copy_rate()
    results = [
        *pairs(peers, loaders.load(store / "multi30k")),
        masked(peers, loaders.load(store / "leipzig")),
        packed(peers, loaders.load(store / "books"), "books"),
        packed(peers, loaders.load(store / "leipzig"), "sentences"),
        *first_batches(peers),
    ]
    shares = [
        replace(r, note=f"{r.ours / limit:.1%} of a bare copy") if r.unit == RATE else r
        for r in results
    ]
    report(shares, peers.scratch / "batches.json")
    print(f"A bare copy of uint16 to int64: {limit:,.0f} {RATE}")


if __name__ == "__main__":
    main()
