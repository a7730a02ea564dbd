"""What the Snakefile and its rules call.

Snakemake sees a run's folder through a link, .snakemake/corpusmill/<module>/<run>. So the user's
working folder stays theirs, and a cluster job needs only its wildcards to find its frozen plan.
"""

import os
import shlex
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from snakemake.exceptions import WorkflowError
from snakemake.io import local, report

from corpusmill.execution.run import RUN_VARIABLE, BuildRun
from corpusmill.execution.schedule import Job
from corpusmill.execution.slurm import prepare_executor

if TYPE_CHECKING:
    from corpusmill.execution.rounds import Rounds

InputFunction = Callable[[Any], Any]


class Build:
    _made: ClassVar[dict[tuple[int, str], "Build"]] = {}

    @classmethod
    def of(cls, workflow: Any, config: Any, checkpoints: Any) -> "Build":
        """Snakemake parses a module again for each `use rule`, and all must share one build."""
        name = workflow.modifier.namespace or "main"
        if (id(workflow), name) not in cls._made:
            cls._made[id(workflow), name] = cls(workflow, config, checkpoints, name)
        return cls._made[id(workflow), name]

    def __init__(self, workflow: Any, config: Any, checkpoints: Any, name: str) -> None:
        self._workflow, self._config, self._checkpoints = workflow, config, checkpoints
        is_module = not workflow.modifier.is_main_snakefile()
        self._user_config = (
            workflow.modifier.parent_modifier.globals["config"] if is_module else None
        )
        self._folder = Path(".snakemake", "corpusmill", name)
        self._runs: dict[str, BuildRun] = {}
        # `corpusmill build` has planned already, and prints what there is to say.
        given = os.environ.pop(RUN_VARIABLE, None)
        self._given = BuildRun(Path(given)) if given else None
        python = shlex.quote(sys.executable).replace("{", "{{").replace("}", "}}")
        self.command = (
            f"{python} -P -m corpusmill.execution.launch {{output:q}} {{threads}} > {{log:q}} 2>&1"
        )

    @cached_property
    def _rounds(self) -> "Rounds":
        """Made on first use, when all of the user's rules are known. A cluster job needs none."""
        from corpusmill.execution.host import HostConfig
        from corpusmill.execution.rounds import Rounds

        host = HostConfig(self._workflow, self._config, self._user_config)
        return Rounds(self._workflow, self._checkpoints, self._folder, host, self._show)

    # What a user's rules depend on.

    def dataset(self, name: str) -> InputFunction:
        """The folder of a dataset's current version, once that is built."""
        return lambda wildcards: local(self._rounds.artifact(name.format(**wildcards)))

    def targets(self, wildcards: Any) -> list[str]:
        """Each dataset's report, once all are built."""
        if not self._given:
            plan = self._rounds.finished()
        else:
            prepare_executor(self._workflow.executor_settings)
            self._show(self._given)
            if self._given.has_work(self._workflow.dag_settings):
                return self._last_jobs(self._given)
            plan = self._given.plan
        from corpusmill.report.page import write_report

        pages = []
        for name, folder in plan.artifacts().items():
            page = self._folder / f"{name}-{folder.name}.html"
            page = page if page.is_file() else write_report(folder, page)
            labels = {"dataset": name, "version": folder.name}
            pages.append(report(local(str(page)), category="Datasets", labels=labels))
        return pages

    # The files of our own rules.

    def path(self, name: str) -> str:
        """`local` keeps a module's prefix and the default storage away from it."""
        flagged: str = local(f"{self._folder}/{name}")
        return flagged

    def output(self, rule: str) -> str:
        """It lists what the job has made."""
        return self.path(f"{{corpusmill_run}}/{rule}/{{corpusmill_job}}")

    def log(self, rule: str) -> str:
        return self.path(f"{{corpusmill_run}}/logs/{rule}/{{corpusmill_job}}.log")

    def jobs_of(self, *rules: str) -> InputFunction:
        """The outputs of those jobs of these rules that a job waits for."""

        def outputs(wildcards: Any) -> list[str]:
            names = (x for x in self._job(wildcards).inputs if x.partition("/")[0] in rules)
            return [self.path(f"{wildcards.corpusmill_run}/{name}") for name in names]

        return outputs

    def last_jobs(self, wildcards: Any) -> list[str]:
        return self._last_jobs(self._run(wildcards))

    def raw_files(self, wildcards: Any) -> list[str]:
        """Return the raw files that the user's rules make. Planning looks after the others."""
        if self._given or not self._workflow.is_main_process:
            return []
        return list(map(local, self._rounds.made_inputs))

    # What a job needs.

    def group(self, wildcards: Any) -> str | None:
        return self._job(wildcards).group

    def threads(self, wildcards: Any) -> int:
        return self._job(wildcards).needs.threads

    def mem_mb(self, wildcards: Any, attempt: int) -> int:
        """Each retry doubles it. Snakemake asks just before it submits, so this can refuse one."""
        failure = self._run(wildcards).failure() if attempt > 1 else None
        if failure and failure.kind in ("input", "damage"):
            raise WorkflowError("The job is not submitted again, as it would fail again.")
        return self._job(wildcards).needs.mem_mb << (attempt - 1)

    def runtime(self, wildcards: Any, attempt: int) -> int:
        return self._job(wildcards).needs.minutes << (attempt - 1)

    def gpu(self, wildcards: Any) -> int | None:
        return self._job(wildcards).needs.gpus or None

    def conda(self, wildcards: Any) -> str | None:
        """Under `--sdm conda`, name the environment that runs Snakemake: keys hold its versions.

        Snakemake records a named environment with the `conda` command, which micromamba lacks.
        """
        methods = {method.name for method in self._workflow.deployment_settings.deployment_method}
        is_conda = "CONDA" in methods and Path(sys.prefix, "conda-meta").is_dir()
        return sys.prefix if is_conda else None

    def _show(self, run: BuildRun) -> None:
        """Divide a run into jobs, and let Snakemake see it."""
        settings = self._workflow.resource_settings  # only a cluster has a number of nodes
        run.schedule(None if settings.nodes else settings.cores or 1)
        self._folder.mkdir(parents=True, exist_ok=True)
        for link in self._folder.iterdir():
            if link.is_symlink() and (link.name == run.id or not link.exists()):
                link.unlink(missing_ok=True)
        (self._folder / run.id).symlink_to(run.folder)

    def _run(self, wildcards: Any) -> BuildRun:
        if (name := wildcards.corpusmill_run) not in self._runs:
            self._runs[name] = BuildRun((self._folder / name).resolve())
        return self._runs[name]

    def _job(self, wildcards: Any) -> Job:
        return self._run(wildcards).jobs[wildcards.corpusmill_job]

    def _last_jobs(self, run: BuildRun) -> list[str]:
        rules = ("hash_inputs", "inspect", "publish")
        last = (job for job in run.jobs.values() if job.rule in rules)
        return [self.path(f"{run.id}/{job.name}") for job in last]
