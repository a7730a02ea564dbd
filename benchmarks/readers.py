"""Reading

A rate is MB of file per CPU second of `readers.read`, in a new process after its imports. The
records are the prose's words, ten at a time, with an id. Medians, with the sides taking turns. The
jobs that read one file are counted in the logs of one default build with GPT-2's tokenizer.
"""

import hashlib
import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import inputs
from benchmarks.options import ROOT, Options
from benchmarks.project import Project, corpus_of
from benchmarks.results import Result, report, require
from benchmarks.timing import RELEASED, medians, released, run, run_peer

NAMES = {"lines": "lines", "tsv": "TSV", "csv": "CSV", "jsonl": "JSON Lines", "parquet": "Parquet"}
READING_RULE = "concatenate"
RECORD_WORDS = 10
PAGE_CHARS = 6000


def short_records(options: Options, rows: list[str], format: str) -> Result:
    words = " ".join(rows[::8]).split()
    records = [" ".join(words[n : n + RECORD_WORDS]) for n in range(0, len(words), RECORD_WORDS)]
    path, digests = inputs.write(inputs.folder(options) / f"short.{format}", records, format), set()

    def seconds(code: Path) -> float:
        command = [sys.executable, "-P", ROOT / "benchmarks/read_rows.py", format, path]
        said = json.loads(run(command, path.parent, code).output)
        digests.add(said["lines"] + said["texts"])
        return float(said["seconds"])

    sides = (partial(seconds, code) for code in (ROOT, released(options.scratch)))
    (ours, theirs), size = medians(options.repeats, *sides), path.stat().st_size
    require(len(digests) == 1, "Our rows and the released commit's")
    note = (
        f"equal rows and line numbers; {len(records):,} records of {size / len(records):.0f} bytes"
    )
    work, mb = f"Reading short records of {NAMES[format]}", size / 1e6
    return Result(work, "MB/s", mb / ours, f"commit {RELEASED}", mb / theirs, 5, note)


def gzipped_wet(options: Options, rows: list[str]) -> Result:
    text = "\n".join(rows[::4])
    pages = [text[start : start + PAGE_CHARS] for start in range(0, len(text), PAGE_CHARS)]
    path, digests = inputs.write_wet(inputs.folder(options) / "a.warc.wet.gz", pages), set()

    def seconds(output: str) -> float:
        said = json.loads(output.splitlines()[-1])
        digests.add(said["texts"])
        return float(said["seconds"])

    command = [sys.executable, "-P", ROOT / "benchmarks/read_rows.py", "warc", path]
    ours, theirs = medians(
        options.repeats,
        lambda: seconds(run(command, path.parent).output),
        lambda: seconds(run_peer(options, "wet", path).output),
    )
    require(len(digests) == 1, "Our texts and datatrove's")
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
