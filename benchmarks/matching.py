"""Near-duplicates and overlap with test sets

CPU seconds of the rule's own jobs in a default build, with the loading of their kernels. A page is
about 3 kB of the generated prose. A tenth of the pages are copies with two words in 200 changed,
for a Jaccard index of about 0.9. datatrove is timed on a hundredth as many pages, and scaled.
"""

import json
import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import median

from benchmarks import inputs
from benchmarks.options import Options
from benchmarks.project import Config, Project, corpus_of
from benchmarks.results import Result, report
from benchmarks.timing import medians, run_peer

WORDS, SHORT_WORDS, TEST_ROWS = 500, 40, 10_000
NEAR = "annotate", "deduplicate", "fit", "decide"
OVERLAP = "fit", "annotate", "decide"


def pages(options: Options, size: int) -> Iterator[list[str]]:
    words = (word for row in inputs.lines(inputs.prose(options)) for word in row.split())
    while len(page := list(islice(words, size))) == size:
        yield page


def with_copies(own: list[list[str]]) -> list[str]:
    """The copies come last."""
    copies = [
        [f"other{row}" if n % 100 == 50 else word for n, word in enumerate(page)]
        for row, page in enumerate(own[::9])
    ]
    return list(map(" ".join, own + copies))


def cost(project: Project, rules: tuple[str, ...]) -> float:
    return sum(map(project.cpu_seconds, rules))


def built(options: Options, corpus: Config, **clean: object) -> Project:
    project = Project(options.scratch / "ours")
    project.build(corpus, inputs.tokenizer(options, "GPT-2"), clean=clean)
    return project


def near_cost(options: Options, path: Path, format: str) -> float:
    return cost(built(options, corpus_of(path, format), near_dedup=True), NEAR)


def beside_peers(options: Options) -> Iterator[Result]:
    own, folder = list(pages(options, WORDS)), inputs.folder(options)
    few = own[: len(own) // 100]
    path = inputs.write(folder / "pages.jsonl", with_copies(few), "jsonl")
    said = json.loads(run_peer(options, "minhash", folder).output)
    theirs = path.stat().st_size / 1e6 / said["seconds"]
    inputs.write(path, with_copies(own), "jsonl")
    (seconds,) = medians(options.repeats, lambda: near_cost(options, path, "jsonl"))
    train = Project(options.scratch / "ours").artifact()["train"]
    kept = train.to_arrow()["line"].to_numpy()
    missed, lost = (kept > len(own)).sum() / len(own[::9]), len(own) - (kept <= len(own)).sum()
    note = f"we drop {1 - missed:.1%} of the copies and {lost} others; "
    note += f"it drops {(len(few) + len(few[::9]) - len(said['kept'])) / len(few[::9]):.1%}"
    rate = path.stat().st_size / 1e6 / seconds
    yield Result("near_dedup", "MB/s", rate, "datatrove's four stages", theirs, 100, note)

    lines = inputs.write(folder / "pages.txt", with_copies(own), "lines")
    runs = [
        json.loads(run_peer(options, "rensa_pages", lines).output) for _ in range(options.repeats)
    ]
    theirs = lines.stat().st_size / 1e6 / median(run["seconds"] for run in runs)
    note = f"it flags {runs[0]['alike']:,} pages; {2 * len(own[::9]):,} have a copy"
    yield Result("near_dedup", "MB/s", rate, "rensa, with compiled shingles", theirs, 2, note)


def one_cluster(options: Options) -> Result:
    count, path = options.scaled(1_000_000), inputs.folder(options) / "pages.txt"
    rng, words = random.Random(0), next(pages(options, 20_000))
    distinct = (" ".join(rng.choices(words, k=SHORT_WORDS)) for _ in range(count))
    theirs = near_cost(options, inputs.write(path, distinct, "lines"), "lines")
    copies = (f"{' '.join(words[: SHORT_WORDS - 1])} {n}" for n in range(count))
    ours = near_cost(options, inputs.write(path, copies, "lines"), "lines")
    kept = len(Project(options.scratch / "ours").artifact()["train"])
    work = f"near_dedup: {count:,} copies of a page of {SHORT_WORDS} words, each with its number"
    return Result(work, "s", ours, "as many distinct pages", theirs, 1, f"{kept} kept")


def overlap(options: Options) -> Result:
    test = inputs.write(
        inputs.folder(options) / "test.txt",
        map(" ".join, (page[::-1] for page in islice(pages(options, 25), TEST_ROWS))),
        "lines",
    )
    corpus = corpus_of(inputs.prose(options))
    corpus["splits"]["test"] = str(test)
    seconds = cost(built(options, corpus, drop_eval_overlap={"match": "ngram"}), OVERLAP)
    return Result(f"ngram overlap with {TEST_ROWS:,} sentences", "MB/s", options.mb / seconds)


def measure(options: Options) -> Iterator[Result]:
    yield from beside_peers(options)
    yield one_cluster(options)
    yield overlap(options)


if __name__ == "__main__":
    report("matching", __doc__, measure)
