"""How a build grows

Generated text, training a BPE, with deduplication, on all cores. Single runs. A rule's
figure is the sum over its jobs' logs.
"""

from collections.abc import Iterator

from benchmarks import corpus, inputs
from benchmarks.options import Options
from benchmarks.project import Config, Project, corpus_of
from benchmarks.results import Result, report


def growth(options: Options, project: Project, dataset: Config) -> Iterator[Result]:
    times = []
    for mb in options.mb, 10 * options.mb:
        text = corpus.generated(options.data / "books", options.scratch, mb)
        done, jobs = project.build(corpus_of(text), **dataset), project.jobs()
        times.append(done.seconds)
        note = f"{len(jobs)} jobs; {done.cpu_seconds / done.seconds:.2f} cores busy"
        note += f"; {times[-1] / times[0]:.1f} times as long (target: at most 11)" * (
            len(times) > 1
        )
        yield Result(f"{mb:,} MB", "s", done.seconds, note=note)
        for rule in dict.fromkeys(job.rule for job in jobs):
            own = project.jobs(rule)
            note = f"jobs: {len(own)}; peak: {max(job.peak_mb for job in own):.0f} MB"
            yield Result(f"{mb:,} MB, `{rule}`", "CPU s", project.cpu_seconds(rule), note=note)


def documents(options: Options, project: Project, dataset: Config) -> Result:
    folder, count = inputs.folder(options), options.scaled(50_000)
    for number, text in enumerate(corpus.paragraphs(options.data / "books")[:count]):
        (folder / f"{number}.txt").write_text(text, "utf-8")
    first = project.build(corpus_of(folder, "documents"), **dataset).seconds
    note = f"{len(project.jobs())} jobs; {project.run().seconds:.1f} s with nothing to do"
    return Result(f"{count:,} small documents", "s", first, note=note)


def many_shards(options: Options, project: Project, dataset: Config) -> Result:
    """The graph of a large build, on shards of next to nothing."""
    text, shards = inputs.prose(options), options.scaled(1000)
    shard_mb = text.stat().st_size / 2**20 / (shards - 0.5)
    project.configure(corpus_of(text), dataset, shard_mb=shard_mb)
    return Result(f"{shards:,} shards, a dry run", "s", project.run("--", "-n", "-q").seconds)


def measure(options: Options) -> Iterator[Result]:
    project = Project(options.scratch / "ours")
    tokenizer = {"type": "sentencepiece", "vocab_size": options.vocab_size}
    dataset = {"tokenizer": tokenizer, "clean": {"dedup": True}}
    yield from growth(options, project, dataset)
    yield documents(options, project, dataset)
    yield many_shards(options, project, dataset)


if __name__ == "__main__":
    report("scale", __doc__, measure)
