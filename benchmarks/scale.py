"""How a build grows: python -m benchmarks.scale --dir SCRATCH

BPE 32,000 with deduplication, at 200 MB and at 2 GB, which needs 10 GB of disk.
"""

import os
import statistics
import sys
from pathlib import Path

from benchmarks import corpus
from benchmarks.results import ROOT, arguments
from benchmarks.timing import BUILD, empty, job_costs, project, seconds

DATASET = {"tokenizer": {"type": "sentencepiece", "vocab_size": 32_000}, "clean": {"dedup": True}}
DOCUMENTS = 50_000


def build(folder: Path, text: Path, cores: int, repeats: int) -> float:
    """Print what each rule cost in the last of the repeats."""
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    command = ["taskset", "--cpu-list", allowed, *BUILD]
    times = [seconds(command, project(folder, text, **DATASET)) for _ in range(repeats)]
    print(f"\n{text.name} on {cores} cores: {', '.join(f'{t:.1f}' for t in times)} s")
    print("| Rule | Jobs | Seconds | CPU seconds | Peak MB |\n" + "|---" * 5 + "|")
    for rule, jobs in job_costs(folder).items():
        wall, cpu, peak = zip(*jobs, strict=True)
        print(f"| {rule} | {len(jobs)} | {sum(wall):.1f} | {sum(cpu):.1f} | {max(peak):.0f} |")
    return statistics.median(times)


def nothing_to_do(folder: Path) -> None:
    bare = empty(folder / "bare")
    (bare / "Snakefile").write_text('rule all:\n    input: "Snakefile"\n')
    snakemake = [sys.executable, "-m", "snakemake", "--cores", "2"]
    commands = {
        "a one-rule Snakefile": (snakemake, bare),
        "snakemake": ([*snakemake, "--snakefile", ROOT / "Snakefile"], folder),
        "corpusmill build": (BUILD, folder),
    }
    rounds = [[seconds(*command) for command in commands.values()] for _ in range(7)]
    medians = list(map(statistics.median, zip(*rounds, strict=True)))
    for name, median in zip(commands, medians, strict=True):
        print(f"Nothing to do, {name}: {median:.2f} s, {median / medians[0]:.2f} times the first")


def documents(scratch: Path, books: Path) -> None:
    folder = empty(scratch / "documents")
    for number, text in enumerate(corpus.paragraphs(books)[:DOCUMENTS]):
        (folder / f"{number}.txt").write_text(text, "utf-8")
    ours = project(scratch / "ours", folder, "documents", **DATASET)
    first, jobs = seconds(BUILD, ours), sum(map(len, job_costs(ours).values()))
    print(
        f"{DOCUMENTS:,} documents: {first:.1f} s, {jobs} jobs; again: {seconds(BUILD, ours):.1f} s"
    )


def many_shards(folder: Path, text: Path) -> None:
    """The graph of a large build, on a thousand shards of next to nothing."""
    project(folder, text, shard_mb=text.stat().st_size / 2**20 / 999.5, **DATASET)
    print(f"1,000 shards, a dry run: {seconds([*BUILD, '--', '-n', '-q'], folder):.1f} s")


def main() -> None:
    args = arguments(__doc__, peers=False)
    books, folder = args.data / "books", args.dir / "ours"
    small, large = (corpus.generated(books, args.dir, size) for size in (200, 2000))
    print(f"Distinct words at 2 GB: {corpus.distinct_words(large):,}")
    runs = (small, 2), (large, 1), (large, 2)
    base, one, two = (build(folder, text, cores, args.repeats) for text, cores in runs)
    print(f"\nTen times the text takes {two / base:.2f} times as long (target: at most 11).")
    print(f"Two cores are {one / two:.2f} times as fast as one (target: at least 1.6).")
    nothing_to_do(folder)
    documents(args.dir, books)
    many_shards(folder, corpus.generated(books, args.dir, 20))


if __name__ == "__main__":
    main()
