"""Timing whole commands by the wall clock, each in an empty folder."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.results import ROOT

GPT2 = "openai-community/gpt2"
BUILD = [sys.executable, "-m", "corpusmill", "build"]


def seconds(command: list[Any], folder: Path) -> float:
    os.sync()  # so that nobody pays for an earlier command's writes
    start = time.perf_counter()
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\n{command} failed.")
    return time.perf_counter() - start


def empty(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def project(
    folder: Path, text: Path, format: str = "lines", shard_mb: float = 64, **dataset: Any
) -> Path:
    """An empty folder with a config for the dataset `d`."""
    config = {
        "shard_mb": shard_mb,
        "corpora": {"c": {"format": format, "lang": "en", "splits": {"train": str(text)}}},
        "datasets": {"d": {"corpora": ["c"], "lang": "en", **dataset}},
    }
    (empty(folder) / "config.yaml").write_text(json.dumps(config))
    return folder


def job_costs(folder: Path) -> dict[str, list[tuple[float, ...]]]:
    """By rule: each job's seconds, CPU seconds and peak megabytes, from the end of its log."""
    costs = defaultdict(list)
    for log in sorted(folder.glob("work/logs/*/*.log"), key=lambda log: log.stat().st_mtime):
        numbers = re.findall(r"[\d.]+", log.read_text().splitlines()[-1])
        costs[log.parent.name].append(tuple(map(float, numbers)))
    return costs
