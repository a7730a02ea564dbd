"""What prefetching costs, and what a training loop feels

By the wall clock, on the datasets of `batches`, at default options and with `prefetch=0`. A rate is
that of a loop that does nothing else. A step of 2 ms either sleeps, as one does that waits for a
GPU, or runs Python and so holds the GIL. The sides take turns. Medians.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import loaders
from benchmarks.batches import MAX_TOKENS, PACKED, build, copy_rate
from benchmarks.options import Options
from benchmarks.results import Result, report
from benchmarks.timing import medians

STEP_SECONDS, STEPS = 0.002, 1500
LOADERS = (
    ("Pair", loaders.PairLoader, "multi30k", {"max_tokens": MAX_TOKENS}),
    ("Masked", loaders.MaskedLoader, "leipzig", {"max_tokens": MAX_TOKENS}),
    ("Packed", loaders.PackedLoader, "books", PACKED),
)


def batches_a_second(loader: Any) -> float:
    start, count = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < 1:
        count += sum(1 for _ in loader)
    return count / seconds


def timed_steps(batches: Iterator[object], step: Callable[[], object]) -> tuple[Any, Any]:
    """Return the microseconds that each step waited for its batch, and those that it then took."""
    times = []
    next(batches)
    for _ in range(STEPS):
        asked = time.perf_counter()
        next(batches)
        began = time.perf_counter()
        step()
        times.append((began - asked, time.perf_counter() - began))
    waits, steps = 1e6 * np.array(times).T
    return waits, steps


def python_step() -> Callable[[], object]:
    """Return a fixed amount of Python's own work, which takes about STEP_SECONDS."""

    def count(loops: int) -> None:
        for _ in range(loops):
            pass

    start = time.perf_counter()
    count(10**7)
    return partial(count, int(10**7 * STEP_SECONDS / (time.perf_counter() - start)))


def mean_wait(loader: Any) -> float:
    return float(timed_steps(loader.forever(), partial(time.sleep, STEP_SECONDS))[0].mean())


def mean_step(loader: Any, step: Callable[[], object]) -> float:
    return float(timed_steps(loader.forever(), step)[1].mean())


def measure(options: Options) -> Iterator[Result]:
    torch.set_num_threads(1)
    store, step = build(options.data, options.scratch), python_step()
    copy_rate()  # for its effect on glibc; see `batches.measure`
    measures = (
        ("in a loop that does nothing else", "batches/s", batches_a_second, 0.9),
        ("the wait of a step that sleeps", "µs", mean_wait, None),
        ("the length of a step that holds the GIL", "µs", partial(mean_step, step=step), None),
    )
    for name, kind, dataset, sizes in LOADERS:
        train = loaders.load(store / dataset)["train"]
        sides = kind(train, **sizes), kind(train, **sizes, prefetch=0)
        for work, unit, function, target in measures:
            ours, theirs = medians(options.repeats, *(partial(function, side) for side in sides))
            yield Result(f"{name} batches, {work}", unit, ours, "prefetch=0", theirs, target)


if __name__ == "__main__":
    report("prefetch", __doc__, measure)
