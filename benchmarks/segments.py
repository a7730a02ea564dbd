"""Segments

Ten times the main corpus, as three corpora of 70, 20 and 10 files, with GPT-2's tokenizer and
deduplication, in segments of 16 MB. An epoch runs in a new process, and is timed from `load`.
Cold files were taken out of the page cache, and reads are those of /proc/self/io. Single runs, but
for the warm epochs, which are medians.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import loaders
from benchmarks import corpus, inputs
from benchmarks.disk import make_cold
from benchmarks.options import ROOT, Options
from benchmarks.project import Project, corpus_of
from benchmarks.results import Result, report, require
from benchmarks.timing import empty, medians, run
from corpusmill.store.room import room_taken
from tests import s3
from tests.jobs.staged_rank import digest
from tests.jobs.staged_run import run_ranks

CORPORA = {"a": 70, "b": 20, "c": 10}
PACKED = {"batch_size": 8, "seq_len": 2048}
MB = 2**20


class Epoch(NamedTuple):
    tokens: int
    seconds: float
    bytes: int
    first_seconds: float
    first_bytes: int
    places: int = 0


def epoch(reference: Path, loader: str, options: dict[str, Any], *steps: int) -> Epoch:
    words = [
        sys.executable,
        "-m",
        "benchmarks.segment_epoch",
        reference,
        loader,
        json.dumps(options),
    ]
    return Epoch(*json.loads(run([*words, *steps], ROOT).output))


def write_files(options: Options, folder: Path) -> list[bytes]:
    """The hundred files. Returns three more, each of a hundredth too."""
    text = corpus.generated(options.data / "books", options.scratch, 10 * options.mb)
    size, names = (
        text.stat().st_size // 100,
        [f"{x}{n:02}" for x, count in CORPORA.items() for n in range(count)],
    )
    with text.open("rb") as file:
        for name in names:
            (folder / name).write_bytes(last := file.read(size) + file.readline())
    return [b"".join(b"%d. %s" % (n, row) for row in last.splitlines(True)) for n in range(3)]


def configure(options: Options, project: Project, raw: Path, **dataset: Any) -> None:
    own = {"corpora": list(CORPORA), "lang": "en", "tokenizer": inputs.tokenizer(options, "GPT-2")}
    own |= {"clean": {"dedup": True}, "special_ids": {"mask": 188}, **dataset}
    corpora = {name: corpus_of(raw / f"{name}*") for name in CORPORA}
    (project.folder / "config.yaml").write_text(
        json.dumps({"corpora": corpora, "datasets": {"d": own}})
    )


def versions(options: Options, project: Project, raw: Path) -> Iterator[Result]:
    new = write_files(options, raw)
    configure(options, project, raw, segment_mb=16 * options.mb / 200)
    time.sleep(2)  # until then, a build does not trust a file's times
    first, store = project.run().seconds, project.folder / "store"
    jobs = project.jobs()
    note = f"{len(project.artifact().manifest['segments']['splits/train']['files'])} segments, "
    note += f"{room_taken([store]) / MB:,.0f} MB; "
    note += f"the largest job takes {max(job.peak_mb for job in jobs):.0f} MB"
    yield Result("The first build", "s", first, note=note)
    for (place, name), text in zip(
        {"start": "a", "middle": "a49x", "end": "c99"}.items(), new, strict=True
    ):
        (raw / name).write_bytes(text)
        time.sleep(2)
        before, seconds = room_taken([store]), project.run().seconds
        note = f"{room_taken([store]) / before - 1:.1%} new bytes (target: at most 5%)"
        yield Result(
            f"A file of 1% at the {place}", "s", seconds, "the first build", first, 4, note
        )


def epochs(options: Options, cut: Path, window_mb: float) -> Iterator[Result]:
    size = room_taken([cut])

    def rate(own: Epoch) -> float:
        return own.tokens / own.seconds / 1e6

    loops = {"Packed": ("PackedLoader", PACKED), "Masked": ("MaskedLoader", {"max_tokens": 8192})}
    for name, (loader, own) in loops.items():
        make_cold(cut)
        cold = epoch(cut, loader, own | {"window_mb": window_mb})
        note = f"reads {cold.bytes / size:.2f} times its size (target: at most 1.3); "
        note += f"the first batch after {cold.first_seconds:.2f} s and "
        note += f"{cold.first_bytes / window_mb / MB:.2f} windows (target: at most 1)"
        yield Result(f"{name}, a cold epoch", "M tokens/s", rate(cold), note=note)
    for name, (loader, own) in loops.items():
        runs: dict[str, Epoch] = {}

        def warm(
            key: str,
            folder: Path,
            more: dict[str, Any],
            loader: str = loader,
            own: Any = own,
            runs: Any = runs,
        ) -> float:
            runs[key] = epoch(folder, loader, own | more, options.scaled(15_000))
            return rate(runs[key])

        kinds = {"a tenth": {"window_mb": window_mb}, "all": {}}
        tenth, whole = medians(
            options.repeats, *(partial(warm, key, cut, more) for key, more in kinds.items())
        )
        padding = {key: f"{1 - x.tokens / x.places:.2%}" for key, x in runs.items()}
        note = "" if name == "Packed" else f"padding {padding['a tenth']} against {padding['all']}"
        work = f"{name}, warm, a window of a tenth"
        yield Result(work, "M tokens/s", tenth, "one window", whole, 0.7, note)


def shares(cut: Path, window_mb: float) -> Result:
    data = loaders.load(cut)
    loader = loaders.MaskedLoader(
        data["train"], batch_size=64, max_len=3, chunk=False, window_mb=window_mb, with_index=True
    )
    groups = data["train"].group_of(np.concatenate([batch["index"].numpy() for batch in loader]))
    tenths = np.array([np.bincount(own, minlength=3) for own in np.array_split(groups, 10)])
    off = abs(tenths - np.bincount(groups) / 10).max() / np.mean(
        data.manifest["segments"]["splits/train"]["rows"]
    )
    work = "A corpus's rows in a tenth of an epoch, at worst"
    return Result(work, "segments off its share", off, note="of mean size; target: at most 1")


def from_s3(options: Options, cut: Path, window_mb: float) -> Iterator[Result]:
    if not s3.is_installed():
        print("SeaweedFS's command `weed` is not installed, so S3 is left out.", file=sys.stderr)
        return
    own = PACKED | {"window_mb": window_mb}
    stage_mb = max(room_taken([cut]) / 3 / MB, 8)  # in a trial, the tokenizer takes most of that
    expected = list(map(digest, loaders.PackedLoader(loaders.load(cut)["train"], **own)))
    with s3.seaweed(empty(options.scratch / "s3")) as port, s3.Proxy(port) as proxy:
        os.environ.update(s3.ENVIRONMENT, AWS_ENDPOINT_URL=proxy.url)
        url, folder = f"s3://{s3.BUCKET}/store", empty(options.scratch / "ranks")
        run([sys.executable, "-m", "corpusmill", "push", cut, url], ROOT)
        proxy.fault, start = lambda method, path: time.sleep(0.2), time.perf_counter()
        proxy.requests.clear()
        first, peak, state = run_ranks(f"{url}/d", folder, stage_mb, own, 4, len(expected) // 9)
        rest, later, _ = run_ranks(f"{url}/d", folder, stage_mb, own, 4, state=state)
        fetched = sum(size for _, _, size in proxy.requests) / room_taken([cut])
    both = first + rest
    require(len(both) >= len(expected) and both[:-4] == expected[: len(both) - 4], "The batches")
    note = (
        f"equal batches; the stage took at most {max(peak, later) / MB:.0f} of {stage_mb:.0f} MB; "
    )
    note += f"{fetched:.2f} times the artifact fetched"
    work = "Four ranks from an S3 that waits 0.2 s a request, killed and resumed"
    yield Result(work, "s", time.perf_counter() - start, note=note)


def many_segments(options: Options, project: Project, raw: Path) -> Iterator[Result]:
    empty(project.folder)
    text = sum(path.stat().st_size for path in raw.glob("c*"))
    configure(options, project, raw, corpora=["c"], segment_mb=text / MB / 20_000)
    project.run()
    data = project.artifact()
    count = len(data.manifest["segments"]["splits/train"]["files"])
    for loader, own in {"PackedLoader": PACKED, "MaskedLoader": {"max_tokens": 8192}}.items():
        (seconds,) = medians(
            options.repeats, lambda x=loader, y=own: epoch(data.path, x, y, 200).first_seconds
        )
        note = "with a limit of 1,024 open files; target: at most 1"
        yield Result(f"The first batch of {count:,} segments, {loader}", "s", seconds, note=note)


def measure(options: Options) -> Iterator[Result]:
    project, raw = Project(empty(options.scratch / "ours")), empty(options.scratch / "segments")
    yield from versions(options, project, raw)
    cut = project.artifact().path
    window_mb = room_taken([cut]) / 10 / MB
    yield from epochs(options, cut, window_mb)
    yield shares(cut, window_mb)
    yield from from_s3(options, cut, window_mb)
    yield from many_segments(options, project, raw)


if __name__ == "__main__":
    report("segments", __doc__, measure)
