"""How Snakemake can learn that a SLURM job has ended."""

import re
import subprocess
from typing import Any

from loaders.errors import InputError

# The executor asks ever less often, in the end every 180 s, and waits for ever for a job that
# squeue has forgotten by then. This is SLURM's default, and leaves room for a slow answer.
_SAFE_JOB_AGE_SECONDS = 300


def choose_status_command(executor_settings: Any) -> None:
    if getattr(executor_settings, "status_command", None) == "squeue" and needs_sacct():
        executor_settings.status_command = "sacct"


def needs_sacct() -> bool:
    """Whether squeue forgets an ended job too soon."""
    try:
        config = subprocess.run(
            ["scontrol", "show", "config"], capture_output=True, text=True
        ).stdout
    except FileNotFoundError:
        raise InputError("SLURM's commands are not on the PATH. Build on a login node.") from None
    age = re.search(r"^MinJobAge *= *(\d+)", config, re.MULTILINE)
    if not age or not 0 < int(age[1]) < _SAFE_JOB_AGE_SECONDS:  # 0 means for ever
        return False
    if not re.search(
        r"^AccountingStorageType *= *accounting_storage/slurmdbd", config, re.MULTILINE
    ):
        raise InputError(
            f"This SLURM forgets a job {age[1]} s after its end (MinJobAge) and keeps no accounts, "
            f"so the build could wait for ever. Have MinJobAge raised to {_SAFE_JOB_AGE_SECONDS}, "
            "or build within one job: srun --cpus-per-task=16 corpusmill build"
        )
    return True
