"""Run one job of a plan: `python -P -m corpusmill.job PLAN OUTPUT THREADS`, in the work folder."""

import errno
import os
import sys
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
        return f"{doing} ran out of memory. Lower `shard_mb` or the cores, or raise the limit."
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


def _keep_pandas_out() -> None:
    """Arrow imports pandas on its first conversion, which would double a small job's time.

    It asks only once, and a hook can still import pandas afterwards.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, _NoPandas())
    pa.array([0])
    del sys.meta_path[0]


def main() -> None:
    plan, output, threads = sys.argv[1:]
    rule, key = output.split("/")
    os.environ.update(RAYON_NUM_THREADS=threads, OPENBLAS_NUM_THREADS="1")
    try:
        _keep_pandas_out()
        run_job(Path(plan), rule, key, int(threads))
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        message = explain(error, f"The stage {rule}") or (
            f"The stage {rule} failed, which is a fault in corpusmill. Please report it with "
            f"{Path(LOGS, rule, key).absolute()}.log:\n{traceback.format_exc()}"
        )
        with suppress(OSError):
            replace_text(errors_folder(Path(plan)) / key, message)
        sys.exit(message)


if __name__ == "__main__":
    main()
