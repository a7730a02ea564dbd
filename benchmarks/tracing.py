"""Tracing

A run that has come 90% of the way through a mix of 10¹² tokens, on 64 ranks, with the default
window. Its three sources are synthetic: one real segment of 64 MB that a manifest lists many times,
so files are warm and a disk's seeks are not in these figures. The documents are packed in batches
of 8 x 2,048, and each comes about once. The pairs are 10¹⁰ tokens in batches of 4,096, and each
comes a hundred times. Each figure is one call, by the wall clock, in a new loader that has loaded
the state and given one batch.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pandas
import torch

import loaders
from benchmarks.options import Options
from benchmarks.results import Result, report, require
from benchmarks.synthetic import SEGMENT_DOCUMENTS, SEGMENT_ROWS, synthetic_artifact
from loaders.format.schema import PAIR_ROWS, TEXT_ROWS, Schema
from loaders.runtime.loader import Loader

SHARES = {"web": 0.7, "code": 0.25, "books": 0.05}
RANKS = {"rank": 0, "world_size": 64, "prefetch": 0}
TARGET = "a second"


def mix_of(options: Options, schema: Schema, stored: int) -> loaders.Mix:
    """Return sources that have about so many tokens between them."""
    rows, in_segment = (SEGMENT_ROWS, 13e6) if schema is PAIR_ROWS else (SEGMENT_DOCUMENTS, 32e6)
    sources = {}
    for name, share in SHARES.items():
        times = max(1, round(share * options.scaled(stored) / in_segment))
        artifact = synthetic_artifact(options.scratch, rows, schema, times)
        sources[name] = loaders.load(artifact)["train"]
    return loaders.Mix(sources, SHARES, tokens=options.scaled(10**12))


def seconds_of(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def lookups(name: str, make: Callable[[], Loader]) -> Iterator[Result]:
    loader = make()
    loader.skip(len(loader) * 9 // 10)
    state = loader.state_dict()
    earlier = state["batch"] // 2 + 1

    def resumed() -> Loader:
        loader = make()
        # The run has had the steps that were skipped to get there.
        loader.load_state_dict(loader.state_dict() | {"batch": state["batch"]})
        loader.peek()
        return loader

    def timed(work: str, call: Callable[[Loader], Any]) -> tuple[Result, Any]:
        seconds, answer = seconds_of(partial(call, resumed()))
        note = f"{len(answer):,} lines" if isinstance(answer, pandas.DataFrame) else ""
        return Result(f"{name}: {work}", "s", seconds, TARGET, 1, 0.7, note), answer

    yield Result(f"{name}: the resume itself", "s", seconds_of(resumed)[0])
    result, frame = timed("`trace`, half way back", lambda x: x.trace(earlier))
    yield result
    yield timed("`batch`, half way back", lambda x: x.batch(earlier))[0]

    index = frame["index"][frame["source"] == frame["source"][0]][:1]
    result, steps = timed("`steps_of` a row", lambda x: x.steps_of(index, frame["source"][0]))
    require(earlier in steps["batch"].values, "The batches of trace and steps_of")
    yield result

    result, account = timed("`account`", lambda x: x.account())
    wanted = list(SHARES.values())
    shares = (account["tokens"] / account["tokens"].sum()).tolist()
    require(max(abs(a - b) for a, b in zip(shares, wanted, strict=True)) < 0.01, "The shares")
    yield result

    def exclude(loader: Loader) -> object:
        loader.exclude(range(0, 10**6, 10), "web")
        return loader.peek()

    def skip(loader: Loader) -> object:
        loader.skip(len(loader) // 20)
        return loader.peek()

    yield timed("`exclude` 100,000 rows, and the next batch", exclude)[0]
    yield timed("`skip` 5% of the run, and the next batch", skip)[0]


def measure(options: Options) -> Iterator[Result]:
    torch.set_num_threads(1)
    common: dict[str, Any] = dict(RANKS)
    documents = mix_of(options, TEXT_ROWS, 10**12)
    packed = partial(loaders.PackedLoader, documents, batch_size=8, seq_len=2048, **common)
    yield from lookups("Documents", packed)
    pairs = mix_of(options, PAIR_ROWS, 10**10)
    yield from lookups("Pairs", partial(loaders.PairLoader, pairs, max_tokens=4096, **common))


if __name__ == "__main__":
    report("tracing", __doc__, measure)
