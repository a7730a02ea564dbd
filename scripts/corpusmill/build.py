"""`corpusmill build`: plan, run Snakemake on the plan, show progress, and report."""

import os
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from corpusmill.locks import lock_work
from corpusmill.planning.freeze import Project
from corpusmill.planning.plan import LOGS, Job, Plan
from corpusmill.store.summary import summary
from loaders.errors import InputError


@dataclass(frozen=True)
class Execution:
    cores: int | None = None
    slurm: bool = False
    options: Sequence[str] = ()  # Snakemake's own


def data_folder() -> Path:
    """Where the Snakefile, workflow/ and the demo are: in the wheel, or else in the checkout."""
    package = Path(__file__).parent
    return package / "data" if (package / "data").is_dir() else package.parents[1]


def build(config: Path, datasets: Sequence[str], execution: Execution) -> None:
    project = Project.open(config)
    with lock_work(project.work) as lock:
        while True:
            plan = project.plan(datasets)
            execute(plan, execution, lock)
            if plan.pending():  # Snakemake's options asked for less, such as a dry run
                return
            if not plan.waiting:
                print(results(plan, Path.cwd()))
                return


def results(plan: Plan, here: Path) -> str:
    parts = []
    for folder in plan.artifacts().values():
        shown = folder.relative_to(here) if folder.is_relative_to(here) else folder
        reference = f"{shown.parent}@{shown.name}"
        parts.append(f"{summary(folder)}\n  data = loaders.load({reference!r})")
    return "\n\n".join(parts)


def execute(plan: Plan, execution: Execution, lock: int) -> None:
    """Snakemake inherits the lock, so the build keeps it for as long as either process lives."""
    pending = plan.pending()
    if not pending and not execution.options:
        print("Nothing to be done.", file=sys.stderr)
        return
    log = plan.work / LOGS / "snakemake.log"
    log.parent.mkdir(exist_ok=True)
    with log.open("wb") as file:
        # Whoever passes Snakemake options wants to see what it says.
        out = None if execution.options else file
        command = _command(plan, execution)
        with subprocess.Popen(
            command, cwd=plan.work, stdout=out, stderr=out, pass_fds=[lock]
        ) as run:
            try:
                _watch(run, plan, [] if execution.options else pending)
            except KeyboardInterrupt:
                run.terminate()  # Ctrl-C reached it too; a second one would cut its clean-up short
                run.wait()
                raise
    if run.returncode:
        raise InputError(plan.error() or _unexplained(plan, log))


def _command(plan: Plan, execution: Execution) -> list[str]:
    data = data_folder()
    profiles = data / "workflow" / "profiles"
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(data / "Snakefile")]
    command += ["--config", plan.argument]
    command += ["--workflow-profile", str(profiles / ("slurm" if execution.slurm else "default"))]
    if execution.cores or not execution.slurm:
        command += ["--cores", str(execution.cores or len(os.sched_getaffinity(0)))]
    return [*command, *execution.options]


def _watch(run: "subprocess.Popen[bytes]", plan: Plan, pending: list[Job]) -> None:
    """A bar on a terminal, and everywhere a line for each stage that finishes."""
    from tqdm import tqdm

    total = Counter(job.rule for job in pending)
    waiting = {rule: {job.key for job in pending if job.rule == rule} for rule in total}
    with tqdm(total=len(pending), unit="job", leave=False, disable=not pending or None) as bar:
        while True:
            with suppress(subprocess.TimeoutExpired):
                run.wait(0.1 + len(pending) / 5000)
            for rule, keys in list(waiting.items()):
                done = keys.intersection(path.name for path in (plan.work / rule).glob("*"))
                keys -= done
                bar.update(len(done))
                if not keys:
                    del waiting[rule]
                    bar.write(f"{rule:<17}{total[rule]:>6} done", file=sys.stderr)
            bar.set_description_str(next(iter(waiting), ""))
            if run.returncode is not None:
                return


def _unexplained(plan: Plan, log: Path) -> str:
    """No job left a message: it was killed, it could not write one, or Snakemake itself failed."""
    status = os.statvfs(plan.work)
    if status.f_bavail * status.f_frsize < 2**20:
        return f"The disk of {plan.work} is full. Free some space and build again."
    tail = "\n".join(log.read_text("utf-8", "replace").splitlines()[-25:])
    return (
        "The build stopped: a job was killed, perhaps for memory or time, or Snakemake failed. "
        f"Finished jobs are kept, so building again goes on from there.\n{tail}"
    ).rstrip()
