"""Which command tells the end of a SLURM job, and how its words are read. Scripts play SLURM."""

import asyncio
import logging
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from corpusmill.execution import slurm
from loaders.errors import InputError


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """cluster(name=script) makes those scripts the only commands on the PATH."""

    def install(age=300, accounting="slurmdbd", **scripts):
        monkeypatch.setenv("PATH", str(tmp_path))
        config = f"MinJobAge = {age} sec\nAccountingStorageType = accounting_storage/{accounting}"
        for name, script in {"scontrol": f"echo '{config}'", **scripts}.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("settings", "wanted", "chosen"),
    [
        ({"sacct": "exit 0"}, "sacct", "sacct"),
        ({"sacct": "exit 0"}, "squeue", "squeue"),
        ({"sacct": "exit 0", "age": 20}, "squeue", "sacct"),
        ({"sacct": "exit 0", "accounting": "none", "age": 0}, "sacct", "squeue"),
        ({"sacct": "exit 1"}, "sacct", "squeue"),
        ({}, "sacct", "squeue"),
    ],
)
def test_sacct_is_preferred_where_it_answers(cluster, settings, wanted, chosen):
    cluster(**settings)
    assert slurm.status_command(wanted) == chosen


def test_a_cluster_where_neither_command_would_do_is_refused(cluster, tmp_path):
    cluster(age=20, accounting="none", sacct="exit 0")
    with pytest.raises(InputError, match="forgets a job 20 s after its end"):
        slurm.status_command()
    (tmp_path / "scontrol").unlink()
    with pytest.raises(InputError, match="not on the PATH"):
        slurm.status_command()


def test_the_executor_is_told_of_cancelled_preempted_and_hidden_jobs(cluster, monkeypatch):
    plugin = pytest.importorskip("snakemake_executor_plugin_slurm")
    monkeypatch.setattr(plugin, "query_job_status", plugin.query_job_status)  # to be put back
    monkeypatch.setenv("SQUEUE_ALL", "")
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(slurm, "time", clock)

    def states(command, answer):
        cluster(**{command: f"[ -n \"$SQUEUE_ALL\" ] && echo '{answer}'"})
        return asyncio.run(plugin.query_job_status(command, logging.getLogger()))[0]

    cluster()
    slurm.prepare_executor(SimpleNamespace(status_command="sacct"))
    now = 0
    first = states("sacct", "1|CANCELLED by 1000\n2|PREEMPTED\n3|PREEMPTED")
    assert first == {"1": "CANCELLED", "2": "PREEMPTED", "3": "PREEMPTED"}
    now = 60
    assert states("sacct", "2|PREEMPTED\n3|PENDING") == {"2": "CANCELLED", "3": "PENDING"}
    now = 120
    assert states("sacct", "3|PREEMPTED") == {"3": "PREEMPTED"}
    assert states("squeue", "4|PREEMPTED\n5|RUNNING") == {"4": "CANCELLED", "5": "RUNNING"}


def test_the_executor_itself_gives_up_a_job_that_was_cancelled_or_preempted(cluster, monkeypatch):
    """This fails if the executor no longer asks through the function that we wrap."""
    plugin = pytest.importorskip("snakemake_executor_plugin_slurm")
    monkeypatch.setattr(plugin, "query_job_status", plugin.query_job_status)  # to be put back
    monkeypatch.setenv("SQUEUE_ALL", "")
    cluster(squeue="echo '1|CANCELLED by 1000\n2|PREEMPTED\n3|RUNNING'")
    settings = plugin.ExecutorSettings(status_command="squeue")
    slurm.prepare_executor(settings)
    executor = MagicMock(run_uuid="run", next_seconds_between_status_checks=0)
    executor.workflow.executor_settings = settings
    executor.get_status_command.return_value = settings.status_command
    executor._status_query_min_seconds = executor._status_query_max_seconds = 0
    executor._status_query_calls = executor._status_query_total_seconds = 0
    jobs = [SimpleNamespace(external_jobid=id, aux={}) for id in "123"]

    async def still_active():
        return [job async for job in plugin.Executor.check_active_jobs(executor, jobs)]

    assert asyncio.run(still_active()) == jobs[2:]
    assert [call.args[0] for call in executor.report_job_error.call_args_list] == jobs[:2]
