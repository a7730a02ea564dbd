"""Every direction of one 11-way corpus

The corpus is NTREX's nine languages, with Multi30k's two as a tenth and an eleventh: line-aligned
files, though those two are not translations of the rest. The build drops duplicates and trains one
BPE. CPU seconds are the whole machine's during the command, so they hold Snakemake and every
process that it starts. Medians.
"""

import gzip
import statistics
from collections.abc import Iterator
from functools import partial
from itertools import permutations
from pathlib import Path

from benchmarks import inputs
from benchmarks.options import FULL_MB, Options
from benchmarks.project import Config, Project
from benchmarks.results import Result, report

TOKENIZER = {"type": "sentencepiece", "vocab_size": 8000}
CLEAN = {"dedup": True}


def write_corpus(options: Options) -> tuple[Config, int]:
    """Returns the corpus and its bytes. A trial on small inputs has three languages."""
    ntrex = sorted(options.data.glob("ntrex/newstest*.txt"))
    texts = {path.name.split(".")[1][:3]: inputs.lines(path) for path in ntrex}
    count = len(texts["eng"])
    for lang in "de", "en":
        content = gzip.decompress((options.data / f"multi30k/train.{lang}.gz").read_bytes())
        texts[lang] = content.decode().split("\n")[:count]
    langs, folder = list(texts)[: 11 if options.mb >= FULL_MB else 3], inputs.folder(options)
    size = 0
    for lang in langs:
        rows = [row.strip() for row in texts[lang]]
        size += inputs.write(folder / f"train.{lang}", rows, "lines").stat().st_size
    return {"format": "parallel", "langs": langs, "splits": {"train": str(folder / "train")}}, size


def stored_bytes(folder: Path) -> int:
    """A file with several names counts once."""
    files = (path.lstat() for path in folder.rglob("*") if path.is_file())
    return sum({file.st_ino: file.st_size for file in files}.values())


def measure(options: Options) -> Iterator[Result]:
    corpus, size = write_corpus(options)
    pairs = list(permutations(corpus["langs"], 2))
    project = Project(options.scratch / "ours")
    build = partial(project.build, corpus, TOKENIZER, pairs=pairs, clean=CLEAN)
    runs = [build() for _ in range(options.repeats)]
    costs = {
        "CPU s": statistics.median(run.cpu_seconds for run in runs),
        "s": statistics.median(run.seconds for run in runs),
        "jobs": len(project.jobs()),
        "CPU s in `tokenize`": project.cpu_seconds("tokenize"),
        "work folder / input": stored_bytes(project.folder / "work") / size,
    }
    for unit, value in costs.items():
        yield Result(f"{len(pairs)} directions of {size / 1e6:.1f} MB", unit, value)


if __name__ == "__main__":
    report("directions", __doc__, measure)
