"""Start Snakemake on a plan, show its progress, stop it, and say why it failed."""

import os
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from corpusmill.execution import forkserver, slurm
from corpusmill.execution.run import DamageError, Run
from corpusmill.planning.plan import LOGS, Plan, PlannedTask
from loaders.errors import InputError


@dataclass(frozen=True)
class Execution:
    cores: int | None = None
    slurm: bool = False
    options: Sequence[str] = ()  # Snakemake's own


class Terminated(KeyboardInterrupt):
    """By a signal that, unlike Ctrl-C, reached only this process."""

    def __init__(self, number: int) -> None:
        self.number = number


def data_folder() -> Path:
    """Where the Snakefile, workflow/ and the demo are: in the wheel, or else in the checkout."""
    package = Path(__file__).parents[1]
    return package / "data" if (package / "data").is_dir() else package.parents[1]


def execute(plan: Plan, execution: Execution, lock: int) -> bool:
    """Return whether all was done: Snakemake's options may ask for less, such as a dry run.

    Snakemake inherits the lock, so the build keeps it for as long as either process lives.
    """
    pending = plan.pending()
    if not pending and not execution.options:
        print("Nothing to be done.", file=sys.stderr)
        return True
    log = plan.work / LOGS / "snakemake.log"
    log.parent.mkdir(exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(_stopped_by_signals())
        server, environment, inherited = None, dict(os.environ), [lock]
        if execution.slurm:
            slurm.needs_sacct()  # it may refuse the cluster
        else:  # first, so that it does its imports while Snakemake does its own
            server, address = forkserver.start(plan)
            stack.enter_context(server)
            stack.callback(_kill, server.pid)
            assert server.stdin
            environment, inherited = environment | address, [lock, server.stdin.fileno()]
        run = Run.create(plan)
        # Whoever passes Snakemake options wants to see what it says.
        out = None if execution.options else stack.enter_context(log.open("wb"))
        snakemake = subprocess.Popen(
            _command(run, execution),
            cwd=plan.work,
            env=environment,
            stdout=out,
            stderr=out,
            pass_fds=inherited,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # `&` would ignore it
        )
        try:
            _watch(snakemake, run, [] if execution.options else pending)
        except KeyboardInterrupt as stop:
            # On SIGINT it cancels its cluster jobs. A second one would cut that short.
            snakemake.send_signal(signal.SIGINT if isinstance(stop, Terminated) else signal.SIGTERM)
            if server:
                _kill(server.pid)
            snakemake.wait()
            raise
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


def _command(run: Run, execution: Execution) -> list[str]:
    data = data_folder()
    profiles = data / "workflow" / "profiles"
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(data / "Snakefile")]
    command += ["--config", run.argument]
    command += ["--workflow-profile", str(profiles / ("slurm" if execution.slurm else "default"))]
    if execution.cores or not execution.slurm:
        command += ["--cores", str(execution.cores or len(os.sched_getaffinity(0)))]
    return [*command, *execution.options]


def _watch(snakemake: "subprocess.Popen[bytes]", run: Run, pending: list[PlannedTask]) -> None:
    """A bar on a terminal, and everywhere a line for each stage that finishes."""
    from tqdm import tqdm

    waiting = defaultdict(set)
    for task in pending:
        waiting[task.rule].add(task.key)
    with tqdm(total=len(pending), unit="task", leave=False, disable=not pending or None) as bar:
        while True:
            with suppress(subprocess.TimeoutExpired):
                snakemake.wait(0.1 + len(pending) / 5000)
            made = run.made()
            bar.update(len(made) - bar.n)
            for rule in [rule for rule, keys in waiting.items() if keys <= made]:
                bar.write(f"{rule:<17}{len(waiting.pop(rule)):>6} done", file=sys.stderr)
            bar.set_description_str(next(iter(waiting), ""))
            if snakemake.returncode is not None:
                return


def _fail(run: Run, log: Path | None) -> NoReturn:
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
