"""A build that Snakemake itself has started, from the user's raw files to the datasets.

It plans within Snakemake's main process. Until a step is done, asking for what comes after it
raises the exception with which Snakemake waits for a checkpoint.
"""

import atexit
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from corpusmill.errors import explain
from corpusmill.execution import forkserver
from corpusmill.execution.host import HostConfig
from corpusmill.execution.made_inputs import made_inputs
from corpusmill.execution.run import BuildRun
from corpusmill.execution.slurm import prepare_executor
from corpusmill.files import replace_text
from corpusmill.locks import lock_work
from corpusmill.planning.freeze import Project
from corpusmill.planning.plan import BuildPlan
from corpusmill.report.summary import print_outcome
from corpusmill.system import require_linux
from loaders.errors import InputError
from loaders.format.reference import resolve


class Rounds:
    """There is another round only for a dataset that reuses the vocabulary of one just built."""

    _work_folders: ClassVar[set[Path]] = set()  # of all modules in this process

    def __init__(
        self,
        workflow: Any,
        checkpoints: Any,
        folder: Path,
        host: HostConfig,
        show: Callable[[BuildRun], None],
    ) -> None:
        self._workflow, self._checkpoints, self._folder = workflow, checkpoints, folder
        self._show = show
        self._held = ExitStack()  # the work folder's lock, and the fork server
        self._round: tuple[BuildPlan, BuildRun | None] | None = None  # no run is left to wait for
        self._has_waited = False
        self._is_executing = workflow.executor_plugin is not None and not workflow.dryrun
        with _one_message():
            require_linux()
            self._project: Project = host.project()
            if self._project.work in self._work_folders:
                raise InputError(f"Two modules build in {self._project.work}. Give each a `work`.")
            self._work_folders.add(self._project.work)
            if self._is_executing and workflow.is_main_process:
                prepare_executor(workflow.executor_settings)
        self._users_rules = [r for r in workflow.rules if r.output and not self._is_ours(r)]
        if not self._users_rules and host.user_config is None:
            # A cluster job would read the file again, and fail if it is being edited.
            workflow.config_settings.configfiles = []
        atexit.register(self._say_why_it_failed)

    @cached_property
    def made_inputs(self) -> list[str]:
        made = made_inputs(self._project.config, self._project.base, self._users_rules)
        if made:
            # Snakemake runs a checkpoint only for a reason: here, a raw file that is out of date,
            # or else a request that is newer than all that depends on it.
            replace_text(self._folder / "request", secrets.token_hex())
            (self._folder / "inputs").unlink(missing_ok=True)
            if all(Path(file).exists() for file in made):
                (self._folder / "inputs").touch()
        return made

    def finished(self) -> BuildPlan:
        if self.made_inputs:
            self._wait(self._checkpoints.inputs)
        while True:
            plan, run = self._round = self._round or self._start()
            if run:
                self._wait(self._checkpoints.built, corpusmill_run=run.id)
                with _one_message():
                    if not run.is_complete():
                        raise InputError("Its jobs cannot be marked as done. Let them run.")
                if run.made() and not plan.waiting:
                    print_outcome(plan, Path.cwd())
            self._held.close()
            self._round = None if plan.waiting else (plan, None)
            if self._round:
                self._forget_guesses()
                return plan

    def artifact(self, name: str) -> str:
        """Return a dataset's folder. It is relative if it can be, so that a move reruns nothing."""
        with _one_message():
            self._project.named([name])  # it refuses an unknown name
            if not self._workflow.is_main_process:  # a job of the user's, after the build
                return _relative(resolve(self._project.store / name))
        return _relative(self.finished().artifacts()[name])

    def _wait(self, checkpoint: Any, **wildcards: str) -> None:
        waited, self._has_waited = self._has_waited, True
        checkpoint.get(**wildcards)
        self._has_waited = waited

    def _start(self) -> tuple[BuildPlan, BuildRun | None]:
        project = self._project
        with _one_message():
            if self._is_executing:
                self._held.enter_context(lock_work(project.work))
            plan = project.plan()
            run = BuildRun.create(plan)
            if self._is_executing:
                run.remove_earlier_runs()
        if not run.has_work(self._workflow.dag_settings):
            return plan, None
        if self._is_executing and self._workflow.local_exec and project.config.fork_server:
            self._held.enter_context(forkserver.start(run.id, plan))
        self._show(run)
        return plan, run

    def _forget_guesses(self) -> None:
        """Snakemake has taken it that all after the checkpoint will run, and would not look again.

        It works these reasons out anew, after this, for the jobs that do run.
        """
        dag = self._workflow.dag
        if self._has_waited:
            self._has_waited, jobs = False, [job for job in dag.jobs if not dag.finished(job)]
            unmade = {file for job in jobs for file in job.output}
            for job in jobs:
                dag.reason(job).updated_input_run.difference_update(unmade)

    def _is_ours(self, rule: Any) -> bool:
        return Path(rule.output[0]).is_relative_to(self._folder.parent)

    def _say_why_it_failed(self) -> None:
        """Snakemake calls no `onerror` of a module."""
        run = self._round[1] if self._round else None
        if run and (failure := run.failure()):
            print(f"corpusmill: {failure.message}", file=sys.stderr)


def _relative(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


@contextmanager
def _one_message() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        # Snakemake would add a traceback to any other exception.
        raise SystemExit(f"corpusmill: {explain(error, 'Planning') or error}") from None
