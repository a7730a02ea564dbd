"""Memory of a training job through an epoch

Every figure is a peak over snapshots of /proc, taken with all processes stopped.
  data PSS   the mapped data files, each page divided among the processes that share it
  private    the largest anonymous memory of one process, above that of a bare torch process;
             what a worker still shares with its rank since the fork counts in full
  job PSS    everything that all the processes hold, Python and torch included
"""

import select
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil  # type: ignore[import-untyped]

from benchmarks.memory_rank import RANKS, WORKERS, write_arrow
from benchmarks.options import parse
from benchmarks.synthetic import synthetic_artifact

MB = 10**6
PEER_SECONDS = 15  # a peer's epoch is cut off after this long
TENSOR_BYTES = 3_000  # a row of the list of tensors, with what its workers copy; rounded up


@dataclass
class Result:
    loader: str
    rows: int
    files_mb: float = 0
    data_pss_mb: float = 0
    private_mb: float = 0
    job_pss_mb: float = 0
    processes: int = 0
    epoch_share: float = 0  # 0 if the machine is too small to try


def start(*arguments: object) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "benchmarks.memory_rank", *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def anonymous(process: psutil.Process) -> int:
    return sum(mapping.anonymous for mapping in process.memory_maps())


def bare_torch() -> int:
    process = start("bare")
    assert process.stdout and process.stdout.readline()
    size = anonymous(psutil.Process(process.pid))
    process.communicate()
    return size


def snapshot(result: Result, ranks: Iterable[psutil.Process], data: Path, bare: int) -> None:
    family = [member for rank in ranks for member in (rank, *rank.children(recursive=True))]
    maps = []
    try:
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                maps.append(process.memory_maps())
    finally:
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.resume()
    mapped = sum(m.pss for own in maps for m in own if m.path.startswith(str(data)))
    private = max(sum(m.anonymous for m in own) for own in maps) - bare
    result.data_pss_mb = max(result.data_pss_mb, mapped / MB)
    result.private_mb = max(result.private_mb, private / MB)
    result.job_pss_mb = max(result.job_pss_mb, sum(m.pss for own in maps for m in own) / MB)
    result.processes = max(result.processes, len(maps))


def measure(loader: str, data: Path, rows: int, bare: int, seconds: float) -> Result:
    """A rank prints the rows it has taken at its last batch, and holds on until told to end."""
    result = Result(loader, rows)
    if loader != "list of tensors":
        result.files_mb = sum(p.stat().st_size for p in data.rglob("*") if p.is_file()) / MB
    ranks = [start(loader, data, rank, seconds) for rank in range(RANKS)]
    outputs = [rank.stdout for rank in ranks if rank.stdout]
    processes = [psutil.Process(rank.pid) for rank in ranks]
    try:
        while len(select.select(outputs, [], [], 0)[0]) < RANKS:
            time.sleep(2)
            snapshot(result, processes, data, bare)
        result.epoch_share = sum(int(output.readline() or 0) for output in outputs) / rows
        snapshot(result, processes, data, bare)
    finally:
        for rank in ranks:
            rank.communicate()
    if any(statuses := [rank.returncode for rank in ranks]):
        raise SystemExit(f"The ranks of {loader} ended with statuses {statuses}.")
    print(f"measured {loader} at {rows:,} rows", file=sys.stderr)
    return result


def table(results: list[Result]) -> str:
    lines = [
        "| Loader | Rows | Files, MB | Data PSS, MB | PSS / files | Private, MB | Job PSS, MB "
        "| Share of an epoch |",
        "|---" * 8 + "|",
    ]
    for r in results:
        mapped = ["-"] * 3
        if r.files_mb:
            mapped = [f"{r.files_mb:,.0f}", f"{r.data_pss_mb:,.0f}"]
            mapped.append(f"{r.data_pss_mb / r.files_mb:.2f}")
        rest = [f"{r.private_mb:,.1f}", f"{r.job_pss_mb:,.0f}", f"{r.epoch_share:.0%}"]
        rest = rest if r.epoch_share else ["-", "-", "not run: it would not fit"]
        lines.append(f"| {' | '.join([r.loader, f'{r.rows:,}', *mapped, *rest])} |")
    return "\n".join(lines)


def main() -> None:
    options = parse(__doc__)
    bare, results = bare_torch(), []
    for rows in map(options.scaled, (10**6, 10**7)):
        artifact = synthetic_artifact(options.scratch, rows)
        results.append(measure("corpusmill", artifact, rows, bare, float("inf")))
        arrow = write_arrow(artifact, options.scratch / f"arrow-{rows}")
        results.append(measure("Hugging Face datasets", arrow, rows, bare, PEER_SECONDS))
        if RANKS * rows * TENSOR_BYTES < 0.7 * psutil.virtual_memory().available:
            results.append(measure("list of tensors", artifact, rows, bare, PEER_SECONDS))
        else:
            results.append(Result("list of tensors", rows))
    setting = f"{RANKS} ranks, {WORKERS} workers each. A bare torch process: {bare / MB:.0f} MB."
    text = f"\n## {__doc__}\n{setting}\n\n{table(results)}\n"
    print(text)
    options.results.mkdir(exist_ok=True)
    (options.results / "memory.md").write_text(text)


if __name__ == "__main__":
    main()
