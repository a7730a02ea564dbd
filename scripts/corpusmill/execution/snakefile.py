"""What the Snakefile and its rules call. Every answer comes from the run's folder."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError

from corpusmill.errors import explain
from corpusmill.execution import forkserver, slurm
from corpusmill.execution.launch import ADDRESS
from corpusmill.execution.run import RUN_KEY, Run
from corpusmill.execution.schedule import Job
from loaders.errors import InputError

_held = ExitStack()  # the work folder's lock, until this process ends


class Build:
    def __init__(self, workflow: Any) -> None:
        given = workflow.config_settings.config.get(RUN_KEY)
        self.is_reported = bool(given)  # by `corpusmill build`
        self.waiting: tuple[str, ...] = ()
        self.run = Run.from_argument(given) if given else self._plan(workflow)
        settings = workflow.resource_settings  # only a cluster has a number of nodes
        self.run.schedule(None if settings.nodes else settings.cores or 1)
        self.work = str(self.run.work)
        self.folder = os.path.relpath(self.run.folder, self.run.work)
        jobs = self.run.jobs.values()
        self.targets = [f"{self.folder}/{j.name}" for j in jobs if j.rule in ("publish", "point")]
        self.python = sys.executable
        # A cluster job parses the Snakefile again. It gets the run, never the config.
        workflow.config_settings.config_args = [self.run.argument]
        workflow.config_settings.configfiles = []
        workflow.overwrite_workdir = None

    def _plan(self, workflow: Any) -> Run:
        from corpusmill.locks import lock_work
        from corpusmill.planning.freeze import Project

        files = workflow.overwrite_configfiles or ["config.yaml"]
        with _one_message("Planning"):
            if len(files) > 1 or workflow.config_settings.config:
                raise InputError(
                    "Settings come from one file. Give one --configfile and no --config."
                )
            project = Project.open(Path(files[0]))
            if not workflow.output_settings.dryrun:
                _held.enter_context(lock_work(project.work))
            plan = project.plan()
            self.waiting = plan.waiting
            return Run.create(plan)

    def _job(self, wildcards: Any) -> Job:
        return self.run.jobs[wildcards.key]

    def output(self, rule: str) -> str:
        return f"{self.folder}/{rule}/{{key}}"

    def inputs(self, wildcards: Any) -> list[str]:
        return [f"{self.folder}/{name}" for name in self._job(wildcards).inputs]

    def group(self, wildcards: Any) -> str | None:
        return self._job(wildcards).group

    def threads(self, wildcards: Any) -> int:
        return self._job(wildcards).needs.threads

    def mem_mb(self, wildcards: Any, attempt: int) -> int:
        """Doubled on each retry. Snakemake asks just before it submits, so this can refuse one."""
        if attempt > 1 and (failure := self.run.failure()) and failure.kind in ("input", "damage"):
            self.report_error()
            raise WorkflowError("The job is not submitted again, as it would fail again.")
        return self._job(wildcards).needs.mem_mb << (attempt - 1)

    def runtime(self, wildcards: Any, attempt: int) -> int:
        return self._job(wildcards).needs.minutes << (attempt - 1)

    def start(self, workflow: Any) -> None:
        self.run.remove_earlier_runs()
        if not workflow.local_exec:
            os.environ.pop(ADDRESS, None)
            if getattr(workflow.executor_settings, "status_command", None) == "squeue":
                with _one_message("Submitting"):
                    if slurm.needs_sacct():
                        workflow.executor_settings.status_command = "sacct"
        elif not self.is_reported:
            self.forkserver, environment = forkserver.start(self.run.plan)
            os.environ.update(environment)

    def report_success(self) -> None:
        if not self.is_reported and self.run.is_complete():
            from corpusmill.build import report

            report(self.run.plan, Path(os.environ.get("PWD", "/")))
            for name in self.waiting:
                print(f"{name} reuses a vocabulary that was just built. Run again to build it.")

    def report_error(self) -> None:
        if not self.is_reported and (failure := self.run.failure()):
            print(f"corpusmill: {failure.message}", file=sys.stderr)


@contextmanager
def _one_message(doing: str) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        print(f"corpusmill: {explain(error, doing) or error}", file=sys.stderr, flush=True)
        os._exit(1)  # Snakemake would add a traceback to any exception
