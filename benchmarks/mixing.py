"""Mixes

Packed batches of 8 x 2,048. Every source is the 26 books in an order of its own, and source n has
a weight of 1 / n. Rates are tokens per CPU second of one process, and ours include all planning.
A start goes from opening the files to the first batch, by the wall clock, with imports done; in it
Megatron builds its indexes, in a single run. A resume is a start that loads a state from 99% of
the way, under another batch size. Neither prefetches. Memory is the peak of Python's and NumPy's
in a start and a resume.
"""

import tracemalloc
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

import loaders
from benchmarks.batches import PACKED, Peers, build, copy_rate, rates
from benchmarks.options import Options
from benchmarks.peers import epochs
from benchmarks.results import Result, report, require

PEER = "Megatron-Core BlendedDataset"
FEW, MANY = 4, 200  # sources
BATCH_TOKENS = PACKED["batch_size"] * PACKED["seq_len"]


def weights(sources: int) -> list[float]:
    return [1 / n for n in range(1, sources + 1)]


def opened(books: Path, sources: int, tokens: int, **options: Any) -> loaders.PackedLoader:
    train, names = loaders.load(books)["train"], list(map(str, range(sources)))
    shares = dict(zip(names, weights(sources), strict=True))
    mix = loaders.Mix(dict.fromkeys(names, train), shares, tokens=tokens)
    return loaders.PackedLoader(mix, bos=False, **PACKED | options)  # as Megatron packs


def start(books: Path, sources: int, tokens: int) -> object:
    batches = iter(opened(books, sources, tokens, prefetch=0))
    return batches, next(batches)


def late_state(books: Path, sources: int, tokens: int) -> dict[str, Any]:
    loader = opened(books, sources, tokens)
    loader.load_state_dict(loader.state_dict() | {"batch": len(loader) * 99 // 100})
    return loader.state_dict()


def resume(books: Path, sources: int, tokens: int, state: dict[str, Any]) -> object:
    loader = opened(books, sources, tokens, batch_size=PACKED["batch_size"] // 2, prefetch=0)
    loader.load_state_dict(state, strict=False)
    batches = iter(loader)
    return batches, next(batches)


def beside_megatron(peers: Peers, books: Path, sources: int, samples: int) -> Iterator[Result]:
    data, tokens = loaders.load(books), samples * PACKED["seq_len"]
    tokenizer, steps = data.tokenizers["text"], min(4000, samples // PACKED["batch_size"] // 4)
    job = {"artifact": data.path, "eos": tokenizer.eos_id, "vocabulary": len(tokenizer), **PACKED}
    job |= {"weights": weights(sources), "samples": samples, "steps": steps}
    theirs = peers.run("megatron", "blended", **job)

    first = islice(opened(books, sources, tokens, with_index=True), steps)
    counts = np.bincount(torch.cat([batch["source_index"] for batch in first]), None, sources)
    require(np.abs(counts - theirs["counts"]).max() <= 3, "The rows of each source")
    batches = opened(books, sources, tokens).forever()
    ours = epochs.epoch_seconds(lambda: islice(batches, steps))
    work, target = f"Batches of {sources} sources", 10 if sources == FEW else 0
    yield rates(work, PEER, steps * BATCH_TOKENS, ours, theirs["seconds"], target)

    ours = epochs.first_batch_seconds(partial(start, books, sources, tokens), 9)
    work, note = f"A start, {samples:,} samples of {sources} sources", theirs["index_bytes"] / 1e6
    note = f"its indexes take {note:,.0f} MB"
    yield Result(work, "ms", 1e3 * ours, PEER, 1e3 * theirs["start"], 10 * target, note)


def costs(books: Path, tokens: int) -> dict[tuple[str, str], float]:
    arguments = books, MANY, tokens
    works = {"A start": partial(start, *arguments)}
    works["A resume"] = partial(resume, *arguments, late_state(*arguments))
    found = {(x, "ms"): 1e3 * epochs.first_batch_seconds(work, 7) for x, work in works.items()}
    tracemalloc.start()
    for work in works.values():
        work()
    found["Memory", "MB"] = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return found


def measure(options: Options) -> Iterator[Result]:
    torch.set_num_threads(1)
    peers = Peers(options.peers, options.scratch)
    books = build(options.data, options.scratch) / "books"
    copy_rate()  # it settles the allocator, as batches.py explains
    yield from beside_megatron(peers, books, FEW, options.scaled(10**8))
    if not options.quick:  # Megatron's start grows with samples times sources
        yield from beside_megatron(peers, books, MANY, options.scaled(10**7))
    small, large = costs(books, 10**10), costs(books, 10**13)
    for (work, unit), value in large.items():
        work_at = f"{work}, 10¹³ tokens of {MANY} sources"
        yield Result(work_at, unit, value, "ours at 10¹⁰ tokens", small[work, unit], 0.8)


if __name__ == "__main__":
    report("mixing", __doc__, measure)
