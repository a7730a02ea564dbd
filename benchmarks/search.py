"""Searching the ids of a split for a phrase

The split is the generated prose under each tokenizer. All times are CPU time. A rate is the median
of the repeats, each of which maps every segment, scans it and decodes the rows that it finds. What
a search pays once, whatever the split's size, is in the note. The peer is `to_pandas` and then
`str.contains`, on the first rows. The target is 300 million tokens a second on one core.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

import loaders
from benchmarks import inputs
from benchmarks.options import Options
from benchmarks.project import Project, corpus_of
from benchmarks.results import Result, report, require
from loaders.views.search import TextSearch

TARGET = 300  # million tokens a second
PEER_TOKENS = 500_000
UNIT = "M tokens/s"


def cpu_seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def count_hits(search: TextSearch) -> int:
    return len(list(search.hits()))


def by_pandas(split: loaders.Split, text: str) -> list[int]:
    holds = split.to_pandas()["text"].str.contains(text, regex=False)
    return list(holds.to_numpy().nonzero()[0])


def measure(options: Options) -> Iterator[Result]:
    for name in ["Pythia"] if options.quick else ["Pythia", "our BPE"]:
        project = Project(options.scratch / "ours")
        project.build(corpus_of(inputs.prose(options)), inputs.tokenizer(options, name))
        data = project.artifact()
        train, tokens = data["train"], int(data.metadata["splits.train.tokens.text"])
        first = train[: len(train) * PEER_TOKENS // tokens + 1]
        first_tokens = int(first.classes[:, 1] @ first.classes[:, -1])
        words = max(first[:200].to_pandas()["text"], key=len).split()
        phrases = {
            "6 words of a row": " ".join(words[2:8]),
            "a whole row": " ".join(words),
            "5 common words": "of the and in it",
        }
        seconds = cpu_seconds(partial(train.search, "the first search"))
        yield Result(f"{name}: the first search of a process", "CPU s", seconds)
        for title, text in phrases.items():
            scan = partial(count_hits, TextSearch(train, text))
            with_sieve, *runs = (cpu_seconds(scan) for _ in range(1 + options.repeats))
            seconds = statistics.median(runs)
            ours = tokens / seconds / 1e6
            theirs = first_tokens / cpu_seconds(partial(by_pandas, first, text)) / 1e6
            require(list(first.search(text)["index"]) == by_pandas(first, text), "The hits")
            verdict = "met" if ours >= TARGET else "**missed**"
            once = max(with_sieve - seconds, 0)
            note = f"{verdict}; {tokens / 1e6:.0f} M tokens, {scan():,} hits, {once:.2f} s once"
            yield Result(f"{name}: {title}", UNIT, ours, "pandas", theirs, note=note)


if __name__ == "__main__":
    report("search", __doc__, measure)
