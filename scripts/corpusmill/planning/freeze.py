"""Plan a whole build and write the plan down."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from corpusmill.config.load import Config, load_config, nearest
from corpusmill.config.tokenizers import ArtifactConfig
from corpusmill.planning.graph import plan_dataset
from corpusmill.planning.jobs import Jobs
from corpusmill.planning.plan import Plan, errors_folder, write_plan
from corpusmill.planning.resolve import resolve
from corpusmill.recipe import Recipe
from corpusmill.stages import tasks
from loaders.errors import InputError
from loaders.manifest import Manifest, check_files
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
        # One that reuses the last build of another must wait until that build is the current one.
        ready = [name for name in names if not self._reuses(name) & set(names)] or names
        while True:
            recipes = resolve(self.config, ready, self.base, self.work)
            plan = plan_recipes(recipes, self.work, self.store, self.config.shard_mb)
            waiting = [name for name in names if name not in ready]
            if not waiting or plan.pending():
                return replace(plan, waiting=tuple(waiting))
            ready += [name for name in waiting if not self._reuses(name) & set(waiting)] or waiting

    def _reuses(self, name: str) -> set[str]:
        """The other datasets of this store whose last build gives `name` a tokenizer."""
        configs = self.config.datasets[name].tokenizers.values()
        paths = [self.base / c.path for c in configs if isinstance(c, ArtifactConfig)]
        return {p.name for p in paths if p.parent.resolve() == self.store.resolve()} - {name}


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
        replace(job, group="build") if is_small else job: task.model_dump_json()
        for job, task in jobs.tasks.values()
    }
    plan = write_plan(work, store, frozen, targets)
    shutil.rmtree(errors_folder(plan.path), ignore_errors=True)
    return plan


def _version(receipt: Path, dataset: Path) -> str | None:
    """What an earlier build published. Its receipt goes if the store no longer has that."""
    version = receipt.read_text("ascii") if receipt.is_file() else None
    if version and (folder := dataset / version).exists():
        check_files(folder, Manifest.read(folder), digests=False)
        return version
    receipt.unlink(missing_ok=True)
    return None
