"""Whole builds

Seconds of whole commands by the wall clock, each from an empty folder and on all cores. The two
sides read the same files and take turns. Medians.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import inputs
from benchmarks.options import Options
from benchmarks.project import Project, corpus_of
from benchmarks.results import Result, report, require
from benchmarks.timing import medians, run_peer

CORES = len(os.sched_getaffinity(0))


def from_gzipped_json(options: Options) -> Result:
    rows, folder, count = inputs.lines(inputs.prose(options)), inputs.folder(options), 2 * CORES
    files = [
        inputs.write(folder / f"{n:03}.jsonl.gz", part, "jsonl")
        for n, part in enumerate(np.array_split(np.array(rows, object), count))
    ]
    # In the order in which datatrove's tasks share them out, so that the ids compare in place.
    corpus = corpus_of([file for task in range(CORES) for file in files[task::CORES]], "jsonl")
    project, model = Project(options.scratch / "ours"), inputs.model_file(options, "Llama 3")
    work = f"{options.mb} MB as {count} files of gzipped JSON Lines to an artifact, Llama 3"

    def our_side() -> float:
        return project.build(corpus, inputs.tokenizer(options, "Llama 3")).seconds

    def their_side() -> float:
        return run_peer(options, "builds", "datatrove", folder, model, "<|end_of_text|>").seconds

    if options.quick:
        return Result(work, "s", *medians(options.repeats, our_side))
    ours, theirs = medians(options.repeats, our_side, their_side)
    stored, eos = project.ids(), project.artifact().tokenizers["text"].eos_id
    ids = [np.fromfile(file, "<u4") for file in sorted(options.scratch.glob("theirs/out/*.ds"))]
    with_eos = np.insert(stored.values, stored.offsets[1:], eos)
    note = "equal ids" if np.array_equal(np.concatenate(ids), with_eos) else "**the ids differ**"
    return Result(work, "s", ours, "datatrove: JsonlReader, DocumentTokenizer", theirs, 10, note)


def training_bpe(
    options: Options, name: str, text: Path, size: int, repeats: int, target: float | None
) -> Result:
    project = Project(options.scratch / "ours")
    work = f"{name} to an artifact, training BPE {size:,}"

    def our_side() -> float:
        return project.build(corpus_of(text), {"type": "sentencepiece", "vocab_size": size}).seconds

    def their_side() -> float:
        return run_peer(options, "builds", "sentencepiece_and_fairseq", text, size).seconds

    if options.quick:
        return Result(work, "s", *medians(repeats, our_side))
    ours, theirs = medians(repeats, our_side, their_side)
    stored, rows = project.ids(), inputs.lines(text)
    encode = project.artifact().tokenizers["text"].encode
    sample = range(0, len(rows), len(rows) // 5000 + 1)
    require(all(stored[n].tolist() == encode(rows[n]) for n in sample), "Our ids and the library's")
    # Each side trains its own model, so only the number of tokens compares.
    tokens = next(options.scratch.glob("theirs/data-bin/*.bin")).stat().st_size // 2 - len(rows)
    note = f"{len(stored.values) / tokens - 1:+.2%} tokens; theirs: "
    note += (options.scratch / "theirs/phases").read_text()
    return Result(work, "s", ours, "SentencePiece, fairseq-preprocess", theirs, target, note)


def measure(options: Options) -> Iterator[Result]:
    yield from_gzipped_json(options)
    name, text = f"{options.mb} MB of raw text", inputs.prose(options)
    yield training_bpe(options, name, text, options.vocab_size, options.repeats, 15)


if __name__ == "__main__":
    report("builds", __doc__, measure)
