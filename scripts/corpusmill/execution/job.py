"""Run one job's tasks, in the work folder, and say why if one fails."""

import gc
import os
import resource
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

from corpusmill.config.base import Model
from corpusmill.errors import explain
from corpusmill.execution.run import DamageError, Run, Status
from corpusmill.execution.schedule import Job
from corpusmill.files import replacing
from corpusmill.planning.plan import LOGS
from corpusmill.shards.cache import forget
from corpusmill.shards.receipts import (
    Checksums,
    Findings,
    Receipt,
    lineage,
    receipt_path,
    with_upstream,
)
from corpusmill.shards.text import TextShard
from loaders.errors import InputError

_WHOLE = (0, 1)  # a slice: its index, and of how many


def stage_of(rule: str) -> tuple[Callable[..., Findings | None], type[Model]]:
    """Its `run`, and the model of its task, ready to parse."""
    stage = import_module(f"corpusmill.stages.{rule}").run
    model = stage.__annotations__["task"]
    model.model_rebuild()
    return stage, model


def run_job(run: Run, job: Job, threads: int) -> None:
    """A retry goes on after the tasks that the first attempt finished."""
    (stage, model), inputs, made = stage_of(job.rule), _Inputs(threads), run.made()
    forget()
    for key in (key for key in job.keys if key not in made):
        output, (names, arguments) = f"{job.rule}/{key}", run.task(key)
        task = model.model_validate_json(arguments)
        receipt_path(Path(), output).unlink(missing_ok=True)
        upstream = inputs.checked(names, _slices(task))
        with_upstream(Findings(), upstream)  # before the stage, which may publish
        try:
            with replacing(Path(output)) as scratch:
                findings = stage(task, scratch, threads) or Findings()
                checksums = Checksums.of(scratch)
        except Exception:
            _Inputs(threads).checked(names, {})  # damage outside a slice, or since it was checked
            raise
        findings = with_upstream(findings, upstream)
        Receipt(run.id, lineage(upstream), checksums, findings).write(Path(), output)
        run.note_made(key)


def _slices(task: Model) -> dict[str, tuple[int, int]]:
    texts = (value for value in vars(task).values() if isinstance(value, TextShard))
    return {text.file: (text.index, text.count) for text in texts}


class _Inputs:
    """Checks what a job's tasks read against its checksums, each part once."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._intact: dict[tuple[str, tuple[int, int]], Receipt] = {}

    def checked(self, names: Iterable[str], slices: dict[str, tuple[int, int]]) -> list[Receipt]:
        wanted = [(name, slices.get(name, _WHOLE)) for name in names]
        new = [part for part in wanted if part not in self._intact]
        with ThreadPoolExecutor(self._threads) as pool:
            found = zip(new, pool.map(_intact, new), strict=True)
            self._intact |= {part: receipt for part, receipt in found if receipt}
        if damaged := [part[0] for part in new if part not in self._intact]:
            for name in damaged:
                receipt_path(Path(), name).unlink(missing_ok=True)
            raise DamageError(
                f"{Path(damaged[0]).absolute()} was damaged after it was written. Build again, "
                "which makes it anew. If that happens again, check the disk."
            )
        return [self._intact[part] for part in wanted]


def _intact(part: tuple[str, tuple[int, int]]) -> Receipt | None:
    receipt = Receipt.read(Path(), part[0])
    return receipt if receipt and receipt.checksums.match(Path(part[0]), *part[1]) else None


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ImportError(name)


@contextmanager
def quick_imports() -> Iterator[None]:
    """Imports are most of a small job's time."""
    gc.disable()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import pyarrow as pa

    # Arrow imports pandas on its first conversion. It asks only once, and a hook still can.
    sys.meta_path.insert(0, _NoPandas())
    pa.array([0])
    del sys.meta_path[0]
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def execute(marker: str, threads: str) -> int:
    """Run the job whose output is `marker` as this process's whole work. Return its exit status."""
    start, path = time.monotonic(), Path(marker).absolute()
    run = Run(path.parents[1])
    job = run.jobs[path.name]
    os.environ.update(RAYON_NUM_THREADS=threads, OMP_NUM_THREADS=threads)
    try:
        os.chdir(run.work)
        run.set_status(job, Status("running", _killed(job)))
        with quick_imports():
            stage_of(job.rule)
        run_job(run, job, int(threads))
        run.note_done(job)
        run.set_status(job, None)
    except Exception as error:
        status = _failure(error, job)
        with suppress(OSError):
            run.set_status(job, status)
        print(status.message, file=sys.stderr)
        return 1
    used = resource.getrusage(resource.RUSAGE_SELF)
    print(
        f"{time.monotonic() - start:.2f} s, {used.ru_utime + used.ru_stime:.2f} CPU s, "
        f"{used.ru_maxrss // 1024} MB at most"
    )
    return 0


def _killed(job: Job) -> str:
    """What is left to say of a job that ends without a word."""
    return (
        f"A job of the stage {job.rule} was killed, perhaps for memory or time; its log is "
        f"{Path(LOGS, job.name).absolute()}.log. Finished tasks are kept, so building again goes "
        "on from there. Use fewer cores or, on a cluster, ask for more with "
        f"`-- --set-resources {job.rule}:mem_mb=...`."
    )


def _failure(error: Exception, job: Job) -> Status:
    message = explain(error, f"The stage {job.rule}") or (
        f"The stage {job.rule} failed, which is a fault in corpusmill. Please report it with "
        f"{Path(LOGS, job.name).absolute()}.log:\n{traceback.format_exc()}"
    )
    if isinstance(error, DamageError):
        return Status("damage", message)
    return Status("input" if isinstance(error, InputError) else "other", message)
