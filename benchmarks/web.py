"""From a crawl to tokens

The config of `corpusmill init --for web`, on four gzipped WET files of generated pages, with
GPT-2's tokenizer on both sides. Ours is the whole command, by the CPU seconds of the whole
machine. datatrove runs the same steps in one process on the first hundredth, without its imports.
It leaves out the overlap with held-out pages, for which it needs lighteval.
"""

import json
from collections.abc import Iterator

from ruamel.yaml import YAML

from benchmarks import crawl, inputs
from benchmarks.options import Options
from benchmarks.project import Project
from benchmarks.results import Result, report
from benchmarks.timing import medians, run_peer
from corpusmill.cli.init import TEMPLATES

FILES, LEAST_PEER_PAGES = 4, 50


def measure(options: Options) -> Iterator[Result]:
    pages, folder = list(crawl.pages(options)), inputs.folder(options)
    few, size = pages[: max(len(pages) // 100, LEAST_PEER_PAGES)], len(pages) // FILES + 1
    for number in range(FILES):
        inputs.write_wet(folder / f"{number}.warc.wet.gz", pages[number * size :][:size])
    (folder / "few").mkdir()
    inputs.write_wet(folder / "few/0.warc.wet.gz", few)
    tokenizer = inputs.model_file(options, "GPT-2")
    said = json.loads(run_peer(options, "web", folder / "few", tokenizer).output)

    splits = {"train": f"{folder}/*.warc.wet.gz"}
    corpus = {"format": "warc", "lang": "en", "fields": {"url": "url"}, "splits": splits}
    dataset = YAML(typ="safe").load(TEMPLATES / "web.yaml")["datasets"]["web"]
    settings = {key: dataset[key] for key in ("edit", "clean")}
    project, wall = Project(options.scratch / "ours"), list[float]()

    def ours() -> float:
        holdout = {"valid": options.scaled(1000)}
        run = project.build(corpus, inputs.tokenizer(options, "GPT-2"), holdout=holdout, **settings)
        wall.append(run.seconds)
        return run.cpu_seconds

    (seconds,) = medians(options.repeats, ours)
    kept = sum(len(project.artifact()[split]) for split in ("train", "valid"))
    note = f"{min(wall):.0f} s by the clock; its jobs take {project.cpu_seconds('*'):.0f} CPU s; "
    note += (
        f"we keep {kept / len(pages):.0%} of the pages, and it keeps {said['kept'] / len(few):.0%}"
    )
    mb, few_mb = (sum(len(page.encode()) for page in own) / 1e6 for own in (pages, few))
    work = f"{mb:,.0f} MB of WET to tokens"
    yield Result(work, "MB/s", mb / seconds, "datatrove", few_mb / said["seconds"], 50, note)


if __name__ == "__main__":
    report("web", __doc__, measure)
