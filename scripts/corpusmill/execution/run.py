"""A run's folder, work/runs/<id>/, which is all that Snakemake and its jobs are told.

plan          the plan, frozen: a line for its graph, then one for each task's arguments
jobs          the plan's tasks as jobs, and where each task's line starts
<rule>/<key>  for each job that is done, what it made. Only these are Snakemake's outputs, so it
              cannot delete a task's output when the rest of its job or group fails
made/<key>    an empty file for each task that this run has finished
logs          a link to work/logs
status/<key>  for each job that has started and not succeeded, what became of it
"""

import json
import secrets
import shutil
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal

from corpusmill.execution.needs import ResourceRequest
from corpusmill.execution.schedule import Job, schedule
from corpusmill.files import names_in, read_checked, replace_text, write_checked
from corpusmill.planning.plan import LOGS, BuildPlan, PlannedTask
from corpusmill.planning.recorded import recorded_outputs
from corpusmill.shards.task import Cost, JobSetup

RUNS = "runs"
RUN_VARIABLE = "CORPUSMILL_RUN"  # how `corpusmill build` gives Snakemake a run's folder


@dataclass(frozen=True)
class Status:
    """The user must cure `input`, another run cures `damage`, and a retry may cure the rest."""

    kind: Literal["running", "input", "damage", "other"]
    message: str


@dataclass(frozen=True)
class BuildRun:
    folder: Path

    @classmethod
    def create(cls, plan: BuildPlan) -> "BuildRun":
        run = cls(plan.work / RUNS / secrets.token_hex(12))
        head = {
            "store": str(plan.store),
            "shard_bytes": plan.shard_bytes,
            "tasks": plan.tasks,
            "stale": sorted(plan.stale),
            "targets": plan.targets,
        }
        lines = [
            f"{task.code} {' '.join(task.inputs)}\t{plan.arguments[task.key].model_dump_json()}\n"
            for task in plan.tasks
        ]
        replace_text(run.folder / "plan", "".join([json.dumps(head, default=vars), "\n", *lines]))
        for name in ("made", "status"):
            (run.folder / name).mkdir()
        (plan.work / LOGS).mkdir(exist_ok=True)
        (run.folder / LOGS).symlink_to(Path("..", "..", LOGS))
        return run

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def work(self) -> Path:
        return self.folder.parent.parent

    @cached_property
    def plan(self) -> BuildPlan:
        """The plan is read back without the tasks' arguments."""
        with (self.folder / "plan").open("rb") as file:
            head = json.loads(file.readline())
        tasks = tuple(map(_planned_task, head["tasks"]))
        store, stale = Path(head["store"]), frozenset(head["stale"])
        return BuildPlan(self.work, store, head["shard_bytes"], tasks, stale, head["targets"], {})

    def task(self, key: str) -> tuple[str, list[str], bytes]:
        """A task's code key, inputs, and arguments as JSON. No other line is parsed."""
        with (self.folder / "plan").open("rb") as file:
            file.seek(self._scheduled["offsets"][key])
            inputs, _, arguments = file.readline().partition(b"\t")
        code, *names = inputs.decode().split()
        return code, names, arguments

    def schedule(self, cores: int | None) -> None:
        """Decide the jobs, once. A cluster job that parses the Snakefile again finds them."""
        if "jobs" not in names_in(self.folder):
            jobs = schedule(self.plan, cores)
            for job in (job for job in jobs if job.is_done):  # in order: none is older than inputs
                self.note_done(job)
            with (self.folder / "plan").open("rb") as file:
                starts = accumulate(map(len, file))  # of the tasks' lines, which follow the graph's
                offsets = dict(zip((task.key for task in self.plan.tasks), starts, strict=False))
            scheduled: dict[str, Any] = {"jobs": list(map(asdict, jobs)), "offsets": offsets}
            scheduled["store"] = str(self.plan.store)
            replace_text(self.folder / "jobs", json.dumps(scheduled))

    @cached_property
    def _scheduled(self) -> Any:
        return json.loads((self.folder / "jobs").read_bytes())

    @property
    def store(self) -> Path:
        return Path(self._scheduled["store"])

    @cached_property
    def jobs(self) -> dict[str, Job]:
        """Return the jobs by the key of their first task."""
        listed = self._scheduled["jobs"]
        jobs = (
            Job(**_with_tuples(job | {"needs": ResourceRequest(**job["needs"])})) for job in listed
        )
        return {job.keys[0]: job for job in jobs}

    def made(self) -> set[str]:
        """The keys of the tasks that this run has finished."""
        return names_in(self.folder / "made")

    def note_made(self, key: str) -> None:
        (self.folder / "made" / key).touch()

    def note_done(self, job: Job) -> None:
        (self.folder / job.rule).mkdir(exist_ok=True)
        (self.folder / job.name).write_text("".join(f"{job.rule}/{key}\n" for key in job.keys))

    def set_status(self, job: Job, status: Status | None) -> None:
        path = self.folder / "status" / job.keys[0]
        if status:
            write_checked(path, asdict(status))
        else:
            path.unlink(missing_ok=True)

    def failure(self) -> Status | None:
        """Return the status of the earliest job that failed, best of one that gave a reason."""
        keys = names_in(self.folder / "status")
        started = (key for key in self.jobs if key in keys) if keys else ()
        found = filter(None, (read_checked(self.folder / "status" / key) for key in started))
        statuses = (Status(**fields) for fields in found)
        return min(statuses, key=lambda status: status.kind == "running", default=None)

    def has_work(self, dag_settings: Any) -> bool:
        """Tell whether any job must run. If not, Snakemake is shown none, as it would warn."""
        return bool(self.plan.pending() or dag_settings.forceall or dag_settings.forcerun)

    def is_complete(self) -> bool:
        """Tell whether all tasks are done. Snakemake's options may ask for less, as a dry run."""
        pending, tasks = {task.key for task in self.plan.pending()}, self.plan.tasks
        return pending <= self.made() and len(recorded_outputs(self.work, tasks)) == len(tasks)

    def remove_earlier_runs(self) -> None:
        for name in names_in(self.folder.parent) - {self.id}:
            if (self.folder.parent / name / "plan").is_file():
                shutil.rmtree(self.folder.parent / name, ignore_errors=True)


def _planned_task(fields: dict[str, Any]) -> PlannedTask:
    setup, cost = JobSetup(**_with_tuples(fields["setup"])), Cost(**fields["cost"])
    return PlannedTask(**_with_tuples(fields | {"setup": setup, "cost": cost}))


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(x) if isinstance(x, list) else x for name, x in fields.items()}
