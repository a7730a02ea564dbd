"""What the Snakefile and its rules call. Every answer comes from the frozen plan."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from snakemake.dag import DAG
from snakemake.io import ancient

from corpusmill import forkserver
from corpusmill.job import explain
from corpusmill.planning import needs
from corpusmill.planning.plan import PLAN_KEY, Job, Plan

_held = ExitStack()  # the work folder's lock, until this process ends


class Build:
    def __init__(self, workflow: Any) -> None:
        given = workflow.config_settings.config.get(PLAN_KEY)
        self.plan = Plan.from_argument(given) if given else _plan(workflow)
        self.work = str(self.plan.work)
        self.targets = [ancient(target) for target in self.plan.targets.values()]
        self.is_reported = bool(given)  # by `corpusmill build`
        self.python = sys.executable
        self.plan_file = os.path.relpath(self.plan.path, self.plan.work)
        # A cluster job parses the Snakefile again. It gets the plan, never the config.
        workflow.config_settings.config_args = [self.plan.argument]
        workflow.config_settings.configfiles = []
        workflow.overwrite_workdir = None
        # These checks walk the whole graph from every input of every grouped job, which takes
        # minutes for a thousand shards. A test shows that no two of our groups wait for each other.
        DAG.validate_group = DAG._check_groups = lambda *_: None

    def _job(self, wildcards: Any) -> Job:
        return self.plan.by_key[wildcards.key]

    def inputs(self, wildcards: Any) -> list[Any]:
        # A path is a key, so an output is never out of date, whatever the files' times say.
        return [ancient(path) for path in self._job(wildcards).inputs]

    def group(self, wildcards: Any) -> str:
        return self._job(wildcards).group

    def threads(self, wildcards: Any) -> int:
        return needs.threads(self._job(wildcards))

    def mem_mb(self, wildcards: Any, attempt: int) -> int:
        return needs.mem_mb(self._job(wildcards), attempt)

    def runtime(self, wildcards: Any, attempt: int) -> int:
        return needs.runtime(self._job(wildcards), attempt)

    def start(self, workflow: Any) -> None:
        if workflow.local_exec:
            self.forkserver = forkserver.start(self.plan.work)

    def report_success(self) -> None:
        if not self.is_reported:
            from corpusmill.build import results

            print(results(self.plan, Path(os.environ.get("PWD", "/"))))
            for name in self.plan.waiting:
                print(f"{name} reuses a vocabulary that was just built. Run again to build it.")

    def report_error(self) -> None:
        if not self.is_reported and (message := self.plan.error()):
            print(f"corpusmill: {message}", file=sys.stderr)


def _plan(workflow: Any) -> Plan:
    from corpusmill.locks import lock_work
    from corpusmill.planning.freeze import Project
    from loaders.errors import InputError

    files = workflow.overwrite_configfiles or ["config.yaml"]
    try:
        if len(files) > 1 or workflow.config_settings.config:
            raise InputError("Settings come from one file. Give one --configfile and no --config.")
        project = Project.open(Path(files[0]))
        if not workflow.output_settings.dryrun:
            _held.enter_context(lock_work(project.work))
        return project.plan()
    except (InputError, OSError) as error:
        print(f"corpusmill: {explain(error, 'Planning') or error}", file=sys.stderr, flush=True)
        os._exit(1)  # Snakemake would add a traceback to any exception
