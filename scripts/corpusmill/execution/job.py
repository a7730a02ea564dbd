"""Run one job's tasks, in the work folder, and say why if one fails."""

import gc
import os
import resource
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from corpusmill.errors import DamageError, explain
from corpusmill.execution.inputs import InputChecker
from corpusmill.execution.run import BuildRun, Status
from corpusmill.execution.schedule import Job
from corpusmill.files import replacing
from corpusmill.keys import class_at, inputs_of
from corpusmill.planning.plan import DOWNLOADS, LOGS
from corpusmill.remote.addresses import naming_objects
from corpusmill.shards.cache import forget, until_the_job_ends
from corpusmill.shards.receipts import (
    Checksums,
    Findings,
    Receipt,
    lineage,
    receipt_path,
    with_upstream,
)
from corpusmill.shards.reuse import EqualTasks
from corpusmill.shards.task import Task
from loaders.errors import InputError


def stage_of(path: str) -> type[Task]:
    """Return the class of a stage's tasks, ready to parse one."""
    stage: type[Task] = class_at(path)
    stage.model_rebuild()
    return stage


def run_job(run: BuildRun, job: Job, threads: int) -> None:
    """A retry goes on after the tasks that the first attempt finished."""
    forget()
    with until_the_job_ends, naming_objects(run.work / DOWNLOADS):
        _run_tasks(run, job, threads)


def _run_tasks(run: BuildRun, job: Job, threads: int) -> None:
    stage, inputs, made = stage_of(job.stage), InputChecker(threads), run.made()
    for key in (key for key in job.keys if key not in made):
        output, (code, names, arguments) = f"{job.rule}/{key}", run.task(key)
        receipt_path(Path(), output).unlink(missing_ok=True)
        upstream = list(inputs.receipts(names).values())
        with_upstream(Findings(), upstream)  # before the stage, which may publish
        try:
            task = stage.model_validate_json(arguments).narrowed()
            equal = None
            if task.is_reusable:
                task_inputs = inputs_of(task)
                names += task_inputs
                equal = EqualTasks.to(task, code, inputs.receipts(task_inputs))
            # What is forced, or found to be damaged, is really made again.
            found = equal and not Path(output).exists() and equal.reuse(output, run.store)
            if not found:
                inputs.check(task)
                with replacing(Path(output)) as scratch:
                    findings = task.run(scratch, threads) or Findings()
                    found = Checksums.of(scratch), findings
        except DamageError:
            raise
        except Exception:
            InputChecker(threads).check_whole(
                names
            )  # damage outside a slice, or since it was checked
            raise
        if equal:
            equal.remember(output, *found)
        findings = with_upstream(found[1], upstream)
        Receipt(run.id, lineage(upstream), found[0], findings, names).write(Path(), output)
        run.note_made(key)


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
    run = BuildRun(path.parents[1])
    job = run.jobs[path.name]
    os.environ.update(RAYON_NUM_THREADS=threads, OMP_NUM_THREADS=threads)
    try:
        os.chdir(run.work)
        run.set_status(job, Status("running", _killed(job)))
        with quick_imports():
            stage_of(job.stage)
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
