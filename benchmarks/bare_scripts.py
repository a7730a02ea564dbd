"""Whole builds against the fastest bare scripts

Seconds of whole commands by the wall clock, each from an empty folder and on all cores. A script
keeps no account and no artifact, so it is the limit for a build. The sides take turns. Medians.
"""

import sys
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks import corpus, inputs
from benchmarks.options import Options
from benchmarks.project import Config, Project, corpus_of
from benchmarks.results import Result, report
from benchmarks.timing import empty, medians, run, run_peer

NEWLINE = b"\n".hex()
SCRIPTS = {"gigatoken": "gigatoken", "tokenizers 1.0": "tokenizers_1"}
NEW_SHARE = 0.045  # of the running words, which gives 200 MB two million distinct ones


def pretrained(
    options: Options, name: str, text: Path, model: str, target: float, peer: str = "gigatoken"
) -> Result:
    script = SCRIPTS[peer], text, NEWLINE, inputs.model_file(options, model)
    ours, theirs, project = _timed(options, text, inputs.tokenizer(options, model), script)
    is_equal = np.array_equal(np.load(options.scratch / "theirs/ids.npy"), project.ids().values)
    note = "equal ids" if is_equal else "**the ids differ**"
    return Result(f"{name}, {model}", "s", ours, peer, theirs, target, note)


def training(options: Options, name: str, text: Path) -> Result:
    size = options.vocab_size
    script = "gigabpe_then_gigatoken", text, NEWLINE, size
    ours, theirs, project = _timed(options, text, {"type": "bytelevel", "vocab_size": size}, script)
    tokens = np.load(options.scratch / "theirs/lengths.npy").sum()
    note = f"{len(project.ids().values) / tokens - 1:+.2%} tokens"
    work = f"{name}, training a byte-level BPE of {size:,}"
    return Result(work, "s", ours, "gigabpe, then gigatoken", theirs, 0.8, note)


def _timed(
    options: Options, text: Path, tokenizer: Config, script: tuple[object, ...]
) -> tuple[float, float, Project]:
    project = Project(options.scratch / "ours")
    ours, theirs = medians(
        options.repeats,
        lambda: project.build(corpus_of(text), tokenizer).seconds,
        lambda: run_peer(options, "bare", *script).seconds,
    )
    return ours, theirs, project


def _chinese(options: Options, megabytes: int) -> Path:
    """Rows of real sentences' halves, joined at random, so that few runs of letters repeat."""
    sentences, rng = inputs.chinese(options.data), np.random.default_rng(0)
    halves = [part for x in sentences for part in (x[: len(x) // 2], x[len(x) // 2 :])]
    count = megabytes * 10**6 * len(halves) // sum(len(half.encode()) for half in halves)
    chosen = rng.integers(len(halves), size=(count // 16, 16)).tolist()
    rows = ("".join(halves[number] for number in row).strip() for row in chosen)
    return inputs.write(inputs.folder(options) / "chinese.txt", rows, "lines")


def _code(options: Options, megabytes: int) -> Path:
    """The standard library, over and over, with a file on each line and tabs for its line ends."""
    files = ["\t".join(text.splitlines()) for text in inputs.source_code()]
    count = megabytes * 10**6 * len(files) // sum(map(len, files))
    return inputs.write(inputs.folder(options) / "code.txt", islice(cycle(files), count), "lines")


def start_up(options: Options) -> Iterator[Result]:
    """A small build and one with nothing to do, beside the least that Snakemake can take."""
    project, bare = Project(options.scratch / "ours"), empty(options.scratch / "theirs")
    (bare / "Snakefile").write_text('rule all:\n    input: "Snakefile"\n')
    splits = {"train": str(options.data / "multi30k/train")}
    multi30k = {"format": "parallel", "langs": ["de", "en"], "splits": splits}
    tokenizer = {"type": "sentencepiece", "vocab_size": 8000}
    first, again, least = medians(
        options.repeats,
        lambda: project.build(multi30k, tokenizer, pairs=[["de", "en"]]).seconds,
        lambda: project.run().seconds,
        lambda: run([sys.executable, "-m", "snakemake", "--cores", "all"], bare).seconds,
    )
    peer = "a Snakefile of one rule"
    yield Result("Multi30k, training a BPE of 8,000", "s", first, peer, least, 1 / 1.5)
    yield Result("A build with nothing to do", "s", again, peer, least, 1 / 0.3)


def measure(options: Options) -> Iterator[Result]:
    yield from start_up(options)
    prose = corpus.generated(options.data / "books", options.scratch, options.mb, NEW_SHARE)
    name = f"{options.mb} MB of prose, {corpus.distinct_words(prose):,} distinct words"
    yield training(options, name, prose)
    for model in ("Pythia", "Llama 3"):
        yield pretrained(options, name, prose, model, 0.6)
    size = options.scaled(100)
    for name, write in ("Chinese", _chinese), ("Python", _code):
        text = write(options, size)
        for peer in SCRIPTS:
            yield pretrained(options, f"{size} MB of {name}", text, "Pythia", 0.7, peer)
    size = 10 * options.mb
    prose = corpus.generated(options.data / "books", options.scratch, size, NEW_SHARE)
    for model in ("Pythia", "Llama 3"):
        yield pretrained(options, f"{size:,} MB of prose", prose, model, 0.8)


if __name__ == "__main__":
    report("bare_scripts", __doc__, measure)
