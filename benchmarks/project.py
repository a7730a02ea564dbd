"""A project with one dataset, built by the real command. Its costs are read from the jobs' logs."""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import loaders
from benchmarks.stored import joined_ids
from benchmarks.timing import Run, empty, run
from loaders.format.columns import Ragged

BUILD = [sys.executable, "-m", "corpusmill", "build"]
Config = dict[str, Any]


@dataclass(frozen=True)
class JobCost:
    rule: str
    seconds: float
    cpu_seconds: float
    peak_mb: float


def corpus_of(paths: Path | list[Path], format: str = "lines") -> Config:
    """English text. In a format with columns it is the one named `text`."""
    splits = {"train": str(paths) if isinstance(paths, Path) else list(map(str, paths))}
    if format in ("lines", "documents"):
        return {"format": format, "lang": "en", "splits": splits}
    return {"format": format, "columns": {"en": "text"}, "splits": splits}


@dataclass(frozen=True)
class Project:
    folder: Path

    def configure(self, corpus: Config, dataset: Config, **top: Any) -> None:
        """Empty the folder, and write its config."""
        rows = {} if "pairs" in dataset else {"lang": "en"}
        config = {
            "corpora": {"c": corpus},
            "datasets": {"d": {"corpora": ["c"], **rows, **dataset}},
        }
        (empty(self.folder) / "config.yaml").write_text(json.dumps(config | top))

    def build(self, corpus: Config, tokenizer: Config, **dataset: Any) -> Run:
        """From nothing, at default settings."""
        self.configure(corpus, {"tokenizer": tokenizer, **dataset})
        return self.run()

    def run(self, *flags: str) -> Run:
        return run([*BUILD, *flags], self.folder)

    def artifact(self) -> loaders.Artifact:
        return loaders.load(self.folder / "store/d")

    def ids(self) -> Ragged:
        return joined_ids(self.artifact().path, "text")

    def jobs(self, rule: str = "*") -> list[JobCost]:
        """In the order in which they ended."""
        logs = self.folder.glob(f"work/logs/{rule}/*.log")
        costs = []
        for log in sorted(logs, key=lambda log: log.stat().st_mtime):
            numbers = re.findall(r"[\d.]+", log.read_text().splitlines()[-1])
            costs.append(JobCost(log.parent.name, *map(float, numbers)))
        return costs

    def cpu_seconds(self, rule: str) -> float:
        return sum(job.cpu_seconds for job in self.jobs(rule))
