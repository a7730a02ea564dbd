"""Plan a whole build. Planning deletes nothing, so a dry run and `gc` can do it too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from corpusmill.config.load import load_config
from corpusmill.config.messages import nearest
from corpusmill.config.recipe import Recipe
from corpusmill.config.whole import Config
from corpusmill.files import names_in
from corpusmill.formatting import counted
from corpusmill.planning.collect import Graph
from corpusmill.planning.digests import MuchToHashError
from corpusmill.planning.graph import plan_dataset
from corpusmill.planning.plan import BuildPlan
from corpusmill.planning.resolve import resolve
from corpusmill.planning.stale import current_outputs
from corpusmill.remote.copies import MuchToFetchError
from corpusmill.shards.reduction import runs
from corpusmill.shards.version import version_in
from corpusmill.stages.fetch import FetchTask
from corpusmill.stages.hash_inputs import HashInputsTask
from corpusmill.stages.point import PointTask
from corpusmill.store.publish import has_credits
from loaders.errors import InputError
from loaders.format.manifest import Manifest, check_files
from loaders.format.reference import last
from loaders.format.stamps import stamp

_HASHED_SHARDS = 32  # by one task
_REQUEST_BYTES = 2**18  # these could have come while one request waits for its reply


@dataclass(frozen=True)
class Project:
    """A config, and the folder that its paths are relative to."""

    config: Config
    base: Path

    @classmethod
    def open(cls, path: Path) -> "Project":
        return cls.of(load_config(path), path.absolute().parent, str(path))

    @classmethod
    def of(cls, config: Config, base: Path, name: str) -> "Project":
        project = cls(config, base)
        work = project.work.resolve()
        if any(p.resolve().is_relative_to(work) for p in (project.store, project.base)):
            raise InputError(
                f"{name}: `work` is for files that are safe to delete, but {work} holds the store "
                "or the config. Give it a folder of its own."
            )
        return project

    def path(self, name: str) -> Path:
        """Return the place of a path that the config gives."""
        return self.base / Path(name).expanduser()

    @property
    def work(self) -> Path:
        return self.path(self.config.work)

    @property
    def store(self) -> Path:
        return self.path(self.config.store)

    def named(self, datasets: Sequence[str]) -> list[str]:
        """Return these datasets in the config's order, or refuse a name. To name none is all."""
        known = list(self.config.datasets)
        for name in datasets:
            if name not in known:
                raise InputError(f"The config has no dataset {name!r}. {nearest(name, known)}")
        return [name for name in known if name in datasets or not datasets]

    def plan(self, datasets: Sequence[str] = (), *, hash_here: bool = False) -> BuildPlan:
        """Where much input is new, the plan only fetches or hashes it.

        With `hash_here` the plan is always the whole one, so much to fetch is refused.
        """
        names = self.named(datasets)
        # One that reuses the last build of another must wait until that build is the current one.
        ready = [name for name in names if not self._reuses(name) & set(names)] or names
        while True:
            try:
                recipes = resolve(self.config, ready, self.base, self.work, hash_here)
            except MuchToHashError as much:
                return self._before(names, self._hashing(much))
            except MuchToFetchError as much:
                if hash_here:
                    count = counted(len(much.objects), "remote file")
                    raise InputError(f"it has yet to fetch {count}. Build first.") from None
                return self._before(names, self._fetching(much))
            plan = plan_recipes(recipes, self.base, self.work, self.store, self.config.shard_mb)
            waiting = [name for name in names if name not in ready]
            if not waiting or plan.pending():
                return replace(plan, waiting=tuple(waiting))
            ready += [name for name in waiting if not self._reuses(name) & set(waiting)] or waiting

    def _hashing(self, much: MuchToHashError) -> Graph:
        graph, shard_bytes, paths = Graph(), self.config.shard_mb * 2**20, sorted(much.files)
        sizes = [much.files[path].st_size for path in paths]
        for run in runs(list(map(str, paths)), sizes, _HASHED_SHARDS * shard_bytes):
            task = HashInputsTask(
                stamps={str(path): stamp(much.files[path]) for path in paths[run]}
            )
            graph.add(task, sum(sizes[run]))
        return graph

    def _fetching(self, much: MuchToFetchError) -> Graph:
        graph, paths = Graph(), sorted(much.objects)
        sizes = [much.objects[path].bytes + _REQUEST_BYTES for path in paths]
        for run in runs(list(map(str, paths)), sizes, self.config.shard_mb * 2**20):
            task = FetchTask(objects={str(path): much.objects[path] for path in paths[run]})
            graph.add(task, sum(sizes[run]))
        return graph

    def _before(self, datasets: Sequence[str], graph: Graph) -> BuildPlan:
        """Return a round that must end before the datasets can be planned."""
        return BuildPlan(
            work=self.work,
            store=self.store,
            shard_bytes=self.config.shard_mb * 2**20,
            tasks=tuple(graph.tasks.values()),
            stale=frozenset(graph.tasks),
            targets={},
            arguments=graph.arguments,
            waiting=tuple(datasets),
        )

    def _reuses(self, name: str) -> set[str]:
        """The other datasets of this store whose last build `name` reuses."""
        paths = map(self.path, self.config.datasets[name].reused_artifacts)
        return {p.name for p in paths if p.parent.resolve() == self.store.resolve()} - {name}


def plan_config(path: Path) -> BuildPlan:
    return Project.open(path).plan()


def plan_recipes(
    recipes: Sequence[Recipe], base: Path, work: Path, store: Path, shard_mb: float
) -> BuildPlan:
    graph, shard_bytes = Graph(), shard_mb * 2**20
    datasets = [plan_dataset(graph, recipe, base, store, shard_bytes) for recipe in recipes]
    # Nothing touches the store until every dataset has passed its checks.
    checks = tuple(dict.fromkeys(output for dataset in datasets for output in dataset.checks))
    targets = {
        d.task.name: graph.add(d.task, d.size, after=(*checks, *d.warners)) for d in datasets
    }
    current = set(current_outputs(work, store, list(graph.tasks.values())))
    for recipe in recipes:
        name, published = recipe.name, targets[recipe.name]
        if published not in current:
            continue
        folder = store / name / version_in(work / published)
        if folder.name not in names_in(folder.parent):
            # Deleting it is the cure for damage, which may be in a segment that others share.
            segments = (x for x in graph.tasks[published].inputs if x.startswith("segment/"))
            current -= {published, *segments}
            continue
        check_files(folder, Manifest.read(folder), digests=False)
        if not has_credits(folder, recipe.model_dump(mode="json", include={"corpora"})):
            current.remove(published)
        elif folder.name != last(store / name):
            point = PointTask(store=str(store), name=name, published=published)
            targets[name] = graph.add(point, 0, after=checks)
    stale = frozenset(graph.tasks.keys() - current)
    return BuildPlan(
        work, store, shard_bytes, tuple(graph.tasks.values()), stale, targets, graph.arguments
    )
