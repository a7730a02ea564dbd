"""How Snakemake learns that a SLURM job has ended. Its executor waits for ever for any other."""

import os
import re
import subprocess
import time
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any

from loaders.errors import InputError

# The executor asks ever less often, in the end every 180 s, and waits for ever for a job that
# squeue has forgotten by then. This is SLURM's default, and leaves room for a slow answer.
_SAFE_JOB_AGE_SECONDS = 300
# For a moment, sacct may still show a job as preempted that SLURM has queued again.
_REQUEUE_SECONDS = 20

Answer = tuple[dict[str, str] | None, float | None]  # each job's state, and the seconds it took


def prepare_executor(settings: Any) -> None:
    """Make sure that Snakemake's SLURM executor, if these are its settings, sees each job end."""
    if wanted := getattr(settings, "status_command", None):
        settings.status_command = status_command(wanted)
        os.environ["SQUEUE_ALL"] = "1"  # or squeue leaves out the jobs of hidden partitions
        plugin: Any = import_module("snakemake_executor_plugin_slurm")
        if not isinstance(plugin.query_job_status, JobStates):
            plugin.query_job_status = JobStates(plugin.query_job_status)


def status_command(wanted: str = "sacct") -> str:
    """Return the wanted command if it works on this cluster, or else the other.

    Only sacct sees the jobs of other clusters, and only squeue works without accounts.
    """
    try:
        config = subprocess.run(
            ["scontrol", "show", "config"], capture_output=True, text=True
        ).stdout
    except FileNotFoundError:
        raise InputError("SLURM's commands are not on the PATH. Build on a login node.") from None
    age = re.search(r"^MinJobAge *= *(\d+)", config, re.MULTILINE)
    forgets_soon = age and 0 < int(age[1]) < _SAFE_JOB_AGE_SECONDS  # 0 means for ever
    if (wanted == "sacct" or forgets_soon) and _has_accounts(config):
        return "sacct"
    if age and forgets_soon:
        raise InputError(
            f"This SLURM forgets a job {age[1]} s after its end (MinJobAge) and sacct does not "
            "answer, so the build could wait for ever. Have MinJobAge raised to "
            f"{_SAFE_JOB_AGE_SECONDS}, or build within one job: "
            "srun --cpus-per-task=16 corpusmill build"
        )
    return "squeue"


def _has_accounts(config: str) -> bool:
    """Tell whether the cluster keeps accounts, and lets this user read them from here."""
    if not re.search(r"^AccountingStorageType *= *\S*slurmdbd", config, re.MULTILINE):
        return False
    question = ["sacct", "--noheader", "--clusters", "all", "--name", "corpusmill"]
    try:
        return subprocess.run(question, capture_output=True, timeout=60).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


class JobStates:
    """Wraps the executor's question to SLURM, and words two ends of a job so that it knows them.

    sacct says "CANCELLED by 1000". And where preemption cancels a job, its state stays PREEMPTED.
    """

    def __init__(self, ask: Callable[[str, Any], Awaitable[Answer]]) -> None:
        self._ask = ask
        self._preempted_since: dict[str, float] = {}

    async def __call__(self, command: str, logger: Any) -> Answer:
        answer, seconds = await self._ask(command, logger)
        if answer is None:
            return answer, seconds
        states = {job: state.partition(" ")[0] for job, state in answer.items()}
        now, patience = time.monotonic(), _REQUEUE_SECONDS if command.startswith("sacct") else 0
        self._preempted_since = {
            job: self._preempted_since.get(job, now)
            for job, state in states.items()
            if state == "PREEMPTED"
        }
        for job, since in self._preempted_since.items():
            if now - since >= patience:
                states[job] = "CANCELLED"
        return states, seconds
