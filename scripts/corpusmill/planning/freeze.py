"""Plan a whole build and write the plan down."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from corpusmill.config.load import Config, load_config, nearest
from corpusmill.planning.graph import plan_dataset
from corpusmill.planning.jobs import Jobs
from corpusmill.planning.plan import Plan, errors_folder, write_plan
from corpusmill.planning.resolve import resolve
from corpusmill.recipe import Recipe
from corpusmill.stages import tasks
from loaders.errors import InputError
from loaders.manifest import MANIFEST
from loaders.reference import last


@dataclass(frozen=True)
class Project:
    """A config, and the folder that its paths are relative to."""

    config: Config
    base: Path

    @classmethod
    def open(cls, path: Path) -> "Project":
        project = cls(load_config(path), path.absolute().parent)
        work = project.work.resolve()
        if any(p.resolve().is_relative_to(work) for p in (project.store, project.base)):
            raise InputError(
                f"{path}: `work` is for files that are safe to delete, but {work} holds the store "
                "or the config. Give it a folder of its own."
            )
        return project

    @property
    def work(self) -> Path:
        return self.base / Path(self.config.work).expanduser()

    @property
    def store(self) -> Path:
        return self.base / Path(self.config.store).expanduser()

    def plan(self, datasets: Sequence[str] = ()) -> Plan:
        known = list(self.config.datasets)
        for name in datasets:
            if name not in known:
                raise InputError(f"The config has no dataset {name!r}. {nearest(name, known)}")
        names = [name for name in known if name in datasets or not datasets]
        recipes = resolve(self.config, names, self.base, self.work)
        return plan_recipes(recipes, self.work, self.store, self.config.shard_mb)


def plan_config(path: Path) -> Plan:
    return Project.open(path).plan()


def plan_recipes(recipes: Sequence[Recipe], work: Path, store: Path, shard_mb: float) -> Plan:
    jobs = Jobs()
    datasets = [plan_dataset(jobs, recipe, store, shard_mb * 2**20) for recipe in recipes]
    # Bad input shows by `sort` at the latest. Nothing touches the store until all have passed.
    checked = tuple(dataset.task.order for dataset in datasets)
    targets = {}
    for dataset in datasets:
        name = dataset.task.name
        targets[name] = published = jobs.add("publish", dataset.task, dataset.size, checked)
        version = _version(work / published, store / name)
        if version and version != last(store / name):
            others = tuple(d.task.order for d in datasets if d is not dataset)
            point = tasks.Point(store=str(store), name=name, published=published)
            targets[name] = jobs.add("point", point, 0, others)
            (work / targets[name]).unlink(missing_ok=True)
    # The queue would take longer than the work of a build that fits in one shard.
    is_small = sum(dataset.size for dataset in datasets) <= shard_mb * 2**20
    frozen = {
        replace(job, group="build")
        if is_small and job.rule != "point"
        else job: task.model_dump_json()
        for job, task in jobs.tasks.values()
    }
    plan = write_plan(work, store, frozen, targets)
    shutil.rmtree(errors_folder(plan.path), ignore_errors=True)
    return plan


def _version(receipt: Path, dataset: Path) -> str | None:
    """What an earlier build published. Its receipt goes if the store no longer has that."""
    version = receipt.read_text("ascii") if receipt.is_file() else None
    if version and (dataset / version / MANIFEST).is_file():
        return version
    receipt.unlink(missing_ok=True)
    return None
