"""Packed batches beside the closest loaders

Five times the main corpus, with GPT-2's tokenizer, in shuffled batches of 8 x 2,048 at default
options. An epoch runs in a new process, and is timed by the wall clock from opening the files. The
peers read rows that were packed beforehand, while we pack as we go. For a cold epoch the files are
first taken out of the page cache. The sides take turns. Medians.
"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import corpus, inputs
from benchmarks.disk import make_cold
from benchmarks.options import Options
from benchmarks.project import Project, corpus_of
from benchmarks.results import Result, report
from benchmarks.segments import PACKED, epoch
from benchmarks.timing import empty, medians, run_peer

PEERS = "litData", "Zephon", "grain"


def our_rate(artifact: Path, is_cold: bool) -> float:
    if is_cold:
        make_cold(artifact)
    done = epoch(artifact, "PackedLoader", PACKED)
    return done.tokens / done.seconds / 1e6


def their_rate(options: Options, peer: str, is_cold: bool) -> float:
    folder = options.scratch / "packed" / peer
    if is_cold:
        make_cold(folder)
    output = run_peer(options, "packed", peer, "read", folder).output
    tokens, seconds = json.loads(output.splitlines()[-1])
    return float(tokens / seconds / 1e6)


def measure(options: Options) -> Iterator[Result]:
    project, ids = Project(options.scratch / "ours"), empty(options.scratch / "packed") / "ids.npy"
    text = corpus.generated(options.data / "books", options.scratch, 5 * options.mb)
    project.build(corpus_of(text), inputs.tokenizer(options, "GPT-2"))
    np.save(ids, project.ids().values)
    for peer in PEERS:
        run_peer(options, "packed", peer, "write", empty(ids.with_name(peer)), ids)
    artifact = project.artifact().path
    for name, is_cold in ("cold", True), ("warm", False):
        peers = (partial(their_rate, options, peer, is_cold) for peer in PEERS)
        ours, *theirs = medians(options.repeats, partial(our_rate, artifact, is_cold), *peers)
        for peer, rate in zip(PEERS, theirs, strict=True):
            yield Result(f"Packed batches, a {name} epoch", "M tokens/s", ours, peer, rate, 2)


if __name__ == "__main__":
    report("packed", __doc__, measure)
