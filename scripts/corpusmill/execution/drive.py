"""Start Snakemake on a plan, stop it, and say why it failed."""

import argparse
import os
import signal
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from corpusmill import DATA_FOLDER, SNAKEFILE
from corpusmill.errors import DamageError
from corpusmill.execution import forkserver, slurm
from corpusmill.execution.run import RUN_VARIABLE, BuildRun
from corpusmill.execution.standby import Standby
from corpusmill.planning.plan import LOGS, BuildPlan, PlannedTask
from loaders.errors import InputError


@dataclass(frozen=True)
class Execution:
    cores: int | None = None
    slurm: bool = False
    options: Sequence[str] = ()  # Snakemake's own
    fork_server: bool = True


class Terminated(KeyboardInterrupt):
    """By a signal that, unlike Ctrl-C, reached only this process."""

    def __init__(self, number: int) -> None:
        self.number = number


Watcher = Callable[[Sequence[PlannedTask], Iterable[set[str]]], None]


def execute(
    plan: BuildPlan, execution: Execution, lock: int, watch: Watcher, standby: Standby | None = None
) -> bool:
    """Return whether all was done: Snakemake's options may ask for less, such as a dry run.

    Snakemake inherits the lock, so the build keeps it for as long as either process lives.
    `watch` gets the pending tasks, and again and again the keys of those that are finished.
    """
    log = plan.work / LOGS / "snakemake.log"
    with ExitStack() as stack:
        stack.enter_context(_stopped_by_signals())
        if execution.slurm:
            slurm.status_command()  # it may refuse the cluster
        run, server, inherited = BuildRun.create(plan), None, [lock]
        if execution.fork_server and not execution.slurm:
            server = stack.enter_context(forkserver.start(run.id, plan))
            stack.callback(_kill, server.pid)
            assert server.stdin
            inherited.append(server.stdin.fileno())
        # Whoever passes Snakemake options wants to see what it says.
        outputs = (
            (1, 2) if execution.options else [stack.enter_context(log.open("wb")).fileno()] * 2
        )
        if standby is None or standby.is_started:
            standby = stack.enter_context(Standby())
        variables = {**os.environ, RUN_VARIABLE: str(run.folder)}  # some are newer than the standby
        snakemake = standby.start(_arguments(execution), plan.work, variables, outputs, inherited)
        try:
            pending = [] if execution.options else plan.pending()
            watch(pending, _updates(snakemake, run, len(pending)))
        except KeyboardInterrupt as stop:
            # On SIGINT it cancels its cluster jobs. A second one would cut that short.
            snakemake.send_signal(signal.SIGINT if isinstance(stop, Terminated) else signal.SIGTERM)
            if server:
                _kill(server.pid)
            snakemake.wait()
            raise
    if run.made():  # so a dry run deletes nothing
        run.remove_earlier_runs()
    if snakemake.returncode:
        _fail(run, None if execution.options else log)
    return run.is_complete()


@contextmanager
def _stopped_by_signals() -> Iterator[None]:
    def stop(number: int, _: object) -> None:
        raise Terminated(number)

    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _kill(pid: int) -> None:
    """The fork server, its jobs, and whatever their hooks have started."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        (server := psutil.Process(pid)).suspend()  # so that it forks no more
        for process in [*server.children(recursive=True), server]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _arguments(execution: Execution) -> list[str]:
    options = list(execution.options)
    profile = DATA_FOLDER / "workflow" / "profiles" / ("slurm" if execution.slurm else "default")
    command = ["--snakefile", SNAKEFILE]
    command += ["--workflow-profile", str(profile)]
    if execution.cores or not execution.slurm:
        command += ["--cores", str(execution.cores or len(os.sched_getaffinity(0)))]
    # Snakemake runs in the work folder, where nobody would look for its report.
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--report", nargs="?", const="report.html", type=Path)
    report = parser.parse_known_args(options)[0].report
    return [*command, *options, *([f"--report={report.absolute()}"] if report else [])]


def _updates(snakemake: "subprocess.Popen[bytes]", run: BuildRun, tasks: int) -> Iterator[set[str]]:
    while snakemake.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            snakemake.wait(0.05 + tasks / 5000)
        yield run.made()


def _fail(run: BuildRun, log: Path | None) -> NoReturn:
    failure, disk = run.failure(), os.statvfs(run.work)
    if failure and failure.kind != "running":
        raise (DamageError if failure.kind == "damage" else InputError)(failure.message)
    if disk.f_bavail * disk.f_frsize < 2**20:  # so the job could not say so
        raise InputError(f"The disk of {run.work} is full. Free some space and build again.")
    if failure:
        raise InputError(failure.message)
    if not log:
        raise InputError("Snakemake failed, for the reason that it gives above.")
    tail = "\n".join(log.read_text("utf-8", "replace").splitlines()[-25:])
    raise InputError(f"Snakemake failed. Its log, {log}, ends:\n{tail}".rstrip())
