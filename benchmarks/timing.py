"""Running and timing whole commands: ours and the peers'."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.options import ROOT, Options


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float  # of the whole machine, which must be doing nothing else
    output: str


def run(command: Sequence[Any], folder: Path) -> Run:
    """Run a command in `folder`, importing corpusmill from this checkout."""
    environment = {**os.environ, "PYTHONPATH": f"{ROOT / 'scripts'}{os.pathsep}{ROOT}"}
    words = list(map(str, command))
    os.sync()  # so that nobody pays for an earlier command's writes
    start, busy = time.perf_counter(), _busy_seconds()
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}\n{' '.join(words)} failed in {folder}.")
    return Run(time.perf_counter() - start, _busy_seconds() - busy, done.stdout)


def _busy_seconds() -> float:
    """Nobody waits for a fork server's children, so `getrusage` would leave them out."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def run_peer(options: Options, module: str, *arguments: object) -> Run:
    """In the peers' Python, and in the folder `theirs`, which is emptied first."""
    command = [options.peers, "-m", f"benchmarks.peers.{module}", *arguments]
    return run(command, empty(options.scratch / "theirs"))


def medians(repeats: int, *sides: Callable[[], float]) -> list[float]:
    """The sides take turns, so that a slow spell of the machine falls on all."""
    times = list(zip(*([side() for side in sides] for _ in range(repeats)), strict=True))
    spelt = (" ".join(f"{value:.2f}" for value in side) for side in times)
    print(f"  each side's runs: {'; '.join(spelt)}", file=sys.stderr)
    return list(map(statistics.median, times))


def empty(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder
