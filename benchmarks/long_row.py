"""One long row without spaces

The row is the Chinese text without its white space, repeated. A figure is the peak memory of a
default build's largest job, from its log. Single runs.
"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import inputs
from benchmarks.options import Options
from benchmarks.project import Config, Project, corpus_of
from benchmarks.results import Result, report


def peak_mb(project: Project, text: Path, tokenizer: Config) -> float:
    project.build(corpus_of(text), tokenizer)
    return max(job.peak_mb for job in project.jobs())


def measure(options: Options) -> Iterator[Result]:
    text, folder = "".join("".join(inputs.chinese(options.data)).split()), inputs.folder(options)
    row = (text * 10)[: options.scaled(10 * len(text))]
    short = inputs.write(folder / "short", [text[:100]], "lines")
    long = inputs.write(folder / "long", [row], "lines")
    size, project = long.stat().st_size, Project(options.scratch / "ours")
    for name in "Llama 3", "Mistral", "XLM-R":
        tokenizer = inputs.tokenizer(options, name)
        note = f"a short row takes {peak_mb(project, short, tokenizer):.0f} MB"
        work = f"A row of {size / 1e6:.1f} MB, {name}"
        yield Result(work, "MB", peak_mb(project, long, tokenizer), note=note)


if __name__ == "__main__":
    report("long_row", __doc__, measure)
