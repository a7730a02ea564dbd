"""Reading

A rate is MB of file per CPU second of `readers.read`, in a new process after its imports. The
records are the prose's words, ten at a time, with an id. Medians, with the sides taking turns. The
jobs that read one file are counted in the logs of one default build with GPT-2's tokenizer.
"""

import hashlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import inputs
from benchmarks.options import Options
from benchmarks.project import Project, corpus_of
from benchmarks.results import Result, report, require
from benchmarks.timing import Run, medians, run, run_peer

NAMES = {"lines": "lines", "tsv": "TSV", "csv": "CSV", "jsonl": "JSON Lines", "parquet": "Parquet"}
READING_RULE = "concatenate"
RECORD_WORDS = 10
PAGE_CHARS = 6000


def race(options: Options, format: str, path: Path, peer_module: str) -> list[float]:
    """Return our CPU seconds for reading the file, and the peer's."""
    digests = set()

    def seconds(done: Run) -> float:
        said = json.loads(done.output.splitlines()[-1])
        digests.add(said["texts"])
        return float(said["seconds"])

    command = [sys.executable, "-m", "benchmarks.read_rows", format, path]
    times = medians(
        options.repeats,
        lambda: seconds(run(command, path.parent)),
        lambda: seconds(run_peer(options, peer_module, path)),
    )
    require(len(digests) == 1, "Our texts and the peer's")
    return times


def short_records(options: Options, rows: list[str], format: str) -> Result:
    words = " ".join(rows[::8]).split()
    records = [" ".join(words[n : n + RECORD_WORDS]) for n in range(0, len(words), RECORD_WORDS)]
    path = inputs.write(inputs.folder(options) / f"short.{format}", records, format)
    ours, theirs = race(options, format, path, "arrow_records")
    size = path.stat().st_size
    note = f"equal texts; {len(records):,} records of {size / len(records):.0f} bytes"
    work, mb = f"Reading short records of {NAMES[format]}", size / 1e6
    return Result(work, "MB/s", mb / ours, "Arrow's bare reader", mb / theirs, note=note)


def gzipped_wet(options: Options, rows: list[str]) -> Result:
    text = "\n".join(rows[::4])
    pages = [text[start : start + PAGE_CHARS] for start in range(0, len(text), PAGE_CHARS)]
    path = inputs.write_wet(inputs.folder(options) / "a.warc.wet.gz", pages)
    ours, theirs = race(options, "warc", path, "wet")
    mb, note = len(text.encode()) / 1e6, f"equal texts; MB of text, in {len(pages):,} pages"
    return Result("Reading gzipped WET", "MB/s", mb / ours, "datatrove", mb / theirs, note=note)


def one_file(options: Options, rows: list[str]) -> Iterator[Result]:
    project, digests = Project(options.scratch / "ours"), set()
    for format in "lines", "tsv", "jsonl", "parquet":
        path = inputs.write(inputs.folder(options) / f"whole.{format}", rows, format)
        seconds = project.build(corpus_of(path, format), inputs.tokenizer(options, "GPT-2")).seconds
        digests.add(hashlib.sha256(project.ids().values).digest())
        require(len(digests) == 1, "The ids from the formats")
        jobs = project.jobs(READING_RULE)
        note = f"read by {len(jobs)} jobs" if len(jobs) > 1 else f"**read by {len(jobs)} job**"
        note += f", of {' and '.join(f'{job.cpu_seconds:.2f}' for job in jobs)} CPU s"
        work = f"A build from one file of {NAMES[format]}, {path.stat().st_size / 1e6:.0f} MB"
        yield Result(work, "s", seconds, note=note)


def measure(options: Options) -> Iterator[Result]:
    rows = inputs.lines(inputs.prose(options))
    for format in "jsonl", "csv":
        yield short_records(options, rows, format)
    if not options.quick:
        yield gzipped_wet(options, rows)
        yield from one_file(options, rows)


if __name__ == "__main__":
    report("readers", __doc__, measure)
