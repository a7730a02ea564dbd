"""Small corpora

Seconds of whole commands by the wall clock, each from an empty folder, on all cores. Single runs.
"""

import gzip
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks import corpus, inputs
from benchmarks.builds import training_bpe
from benchmarks.options import Options
from benchmarks.project import Project, corpus_of
from benchmarks.results import Result, report
from benchmarks.timing import run_peer


def with_gpt2(options: Options, name: str, text: Path) -> Result:
    project, model = Project(options.scratch / "ours"), inputs.model_file(options, "GPT-2")
    ours = project.build(corpus_of(text), inputs.tokenizer(options, "GPT-2")).seconds
    theirs = run_peer(options, "builds", "datasets_map", text, model).seconds
    files = sorted(options.scratch.glob("theirs/out/*.arrow"))
    ids = [b["input_ids"].flatten() for file in files for b in pa.ipc.open_stream(str(file))]
    equal = np.array_equal(np.concatenate(ids), project.ids().values)
    note = "equal ids" if equal else "**the ids differ**"
    return Result(f"{name} to an artifact, GPT-2", "s", ours, "datasets.map", theirs, None, note)


def measure(options: Options) -> Iterator[Result]:
    sides = (options.data / f"multi30k/train.{lang}.gz" for lang in ("de", "en"))
    multi30k = b"".join(gzip.decompress(path.read_bytes()) for path in sides).decode().split("\n")
    books, folder = corpus.paragraphs(options.data / "books"), inputs.folder(options)
    for name, rows, size in (
        ("Books", books[: options.scaled(len(books))], options.vocab_size),
        ("Multi30k", multi30k, 8000),
    ):
        text = inputs.write(folder / f"{name}.txt", filter(None, map(str.strip, rows)), "lines")
        name = f"{name}, {text.stat().st_size / 1e6:.1f} MB,"
        yield training_bpe(options, name, text, size, 1, None)
        yield with_gpt2(options, name, text)


if __name__ == "__main__":
    report("small", __doc__, measure)
