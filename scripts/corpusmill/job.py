"""Run one job of a plan, in the work folder, and say why if it fails."""

import errno
import gc
import os
import resource
import sys
import time
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from corpusmill.files import replace_text, replacing
from corpusmill.planning.plan import LOGS, errors_folder, read_task
from loaders.errors import InputError


def run_job(plan: Path, rule: str, key: str, threads: int) -> None:
    stage = import_module(f"corpusmill.stages.{rule}")
    task = stage.run.__annotations__["task"].model_validate_json(read_task(plan, key))
    with replacing(Path(rule, key)) as scratch:
        stage.run(task, scratch, threads)


def explain(error: BaseException, doing: str) -> str | None:
    """The message for a fault that the user can cure, or None for one of ours."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"{doing} ran out of memory. Use fewer cores, a lower `shard_mb` or shorter rows."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"{doing} stopped because the disk is full ({os.strerror(error.errno)}). Free some "
            "space, perhaps with `corpusmill gc`, and run it again."
        )
    if isinstance(error, OSError) and error.filename:
        return f"{doing} cannot use {error.filename}: {error.strerror}."
    return None


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ImportError(name)


def import_quickly(*modules: str) -> None:
    """Imports are most of a small job's time."""
    gc.disable()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import pyarrow as pa

    # Arrow imports pandas on its first conversion. It asks only once, and a hook still can.
    sys.meta_path.insert(0, _NoPandas())
    pa.array([0])
    del sys.meta_path[0]
    for module in modules:
        import_module(module)
    gc.freeze()
    gc.enable()


def execute(plan: str, output: str, threads: str) -> int:
    """Run a job as this process's whole work, and return its exit status."""
    start, (rule, key) = time.monotonic(), output.split("/")
    os.environ.update(RAYON_NUM_THREADS=threads, OMP_NUM_THREADS=threads)
    try:
        import_quickly(f"corpusmill.stages.{rule}")
        run_job(Path(plan), rule, key, int(threads))
    except Exception as error:
        message = explain(error, f"The stage {rule}") or (
            f"The stage {rule} failed, which is a fault in corpusmill. Please report it with "
            f"{Path(LOGS, rule, key).absolute()}.log:\n{traceback.format_exc()}"
        )
        with suppress(OSError):
            replace_text(errors_folder(Path(plan)) / key, message)
        print(message, file=sys.stderr)
        return 1
    used = resource.getrusage(resource.RUSAGE_SELF)
    print(
        f"{time.monotonic() - start:.2f} s, {used.ru_utime + used.ru_stime:.2f} CPU s, "
        f"{used.ru_maxrss // 1024} MB at most"
    )
    return 0
