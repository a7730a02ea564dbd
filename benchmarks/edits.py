"""Edits

A rate is per CPU second, after the imports. `drop_lines`, `redact` and `repair` are timed alone on
both sides, with the pages in memory. The real pages are OpenWebText's; the crawl is generated prose
with model-written menus, notices and addresses. datatrove's rules on whole pages are off, but where
a row says otherwise. `dedup_lines` is timed by its own jobs in a default build, which find the
repeats and write the text without them, and then with the job that reads the JSON Lines too.
dolma's deduper reads that file and only marks the repeats, by a Bloom filter. Its mixer then
removes them.
"""

import json
import time
from collections.abc import Iterator
from functools import partial
from itertools import islice

import pyarrow as pa

from benchmarks import crawl, inputs, rule_inputs
from benchmarks.options import Options
from benchmarks.project import Project, corpus_of
from benchmarks.results import Result, report
from benchmarks.timing import medians, run_peer
from corpusmill.edits.drop_lines import DropLines
from loaders.text.edits.base import TextEdit
from loaders.text.edits.redact import Redact
from loaders.text.edits.repair import Repair

# Each with the name of its peer in `peers/edits.py`, what that is called, and the target.
EDITS: tuple[tuple[TextEdit, str, str, float | None], ...] = (
    (DropLines(), "c4_lines", "datatrove's C4 filter", 30),
    (DropLines(), "c4", "the same with its rules on pages, as by default", None),
    (Redact(), "pii", "datatrove's PII formatter", 30),
    (Repair(), "ftfy", "ftfy on every row", None),
)
DEDUP_RULES = "annotate", "deduplicate", "preprocess"
CALLS = 10  # of one of our edits, which is too quick to time once


def cpu_seconds(edit: TextEdit, texts: pa.Array) -> float:
    start = time.process_time()
    for _ in range(CALLS):
        edit.apply(texts, "en")
    return (time.process_time() - start) / CALLS


def beside_datatrove(options: Options, name: str, pages: list[str]) -> Iterator[Result]:
    (path := options.scratch / "pages.json").write_text(json.dumps(pages))
    said = json.loads(run_peer(options, "edits", path).output)
    texts = pa.array(pages, pa.large_string())
    for edit, key, peer, target in EDITS:
        ours, theirs = edit.apply(texts, "en").to_pylist(), said[key]["texts"]
        (seconds,) = medians(options.repeats, partial(cpu_seconds, edit, texts))
        same = sum(a == b for a, b in zip(ours, theirs, strict=False))
        note = f"{same:,} of {len(theirs):,} pages are the same"
        rate = texts.nbytes / 1e6 / seconds
        yield Result(f"{edit.key}: {name}", "MB/s", rate, peer, said[key]["rate"], target, note)


def beside_dolma(options: Options) -> Iterator[Result]:
    (folder := inputs.folder(options) / "documents").mkdir()
    lines, path = 0, folder / "pages.jsonl"
    with path.open("w", encoding="utf-8") as file:
        for number, page in enumerate(crawl.pages(options)):
            record = {"id": str(number), "source": "crawl", "text": page}
            file.write(json.dumps(record, ensure_ascii=False) + "\n")
            lines += page.count("\n") + 1
    project, said = Project(options.scratch / "ours"), {}

    def ours() -> float:
        tokenizer = inputs.tokenizer(options, "GPT-2")
        project.build(corpus_of(path, "jsonl"), tokenizer, edit={"dedup_lines": True})
        return sum(map(project.cpu_seconds, DEDUP_RULES))

    def reading() -> float:
        return project.cpu_seconds("concatenate")

    def theirs() -> float:
        said.update(json.loads(run_peer(options, "dolma_lines", path, lines).output))
        return float(said["seconds"])

    sides = ours, reading, theirs, lambda: float(said["removing"])
    own, read, other, mixer = medians(options.repeats, *sides)
    mb, peer = path.stat().st_size / 1e6, "dolma's deduper"
    (account,) = project.artifact().manifest["splits"]["train"]
    note = (
        f"we change {account['edited_rows']['dedup_lines']:,} pages, and it marks {said['pages']:,}"
    )
    yield Result("dedup_lines", "MB/s", mb / own, peer, mb / other, 1, note)
    whole = partial(Result, "dedup_lines, with reading", "MB/s", mb / (own + read))
    yield whole(peer, mb / other, 1)
    yield whole("dolma's deduper and mixer", mb / (other + mixer), 1)


def measure(options: Options) -> Iterator[Result]:
    count = 1000 if options.mb >= 10 else 100
    yield from beside_datatrove(options, "real pages", rule_inputs.web_pages(options.data)[:count])
    yield from beside_datatrove(options, "the crawl", list(islice(crawl.pages(options), count)))
    yield from beside_dolma(options)


if __name__ == "__main__":
    report("edits", __doc__, measure)
