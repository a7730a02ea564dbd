"""`corpusmill gc`: what can go from the work folder and the store, and deleting it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from corpusmill.errors import explain
from corpusmill.execution.run import RUNS
from corpusmill.formatting import counted, size
from corpusmill.locks import is_locked, lock_dataset, lock_work
from corpusmill.planning.freeze import Project
from corpusmill.planning.plan import DOWNLOADS, LOGS
from corpusmill.remote.addresses import OBJECTS
from corpusmill.shards.receipts import RECEIPTS, Receipt, receipt_path
from corpusmill.shards.reuse import EQUAL, noted_output
from corpusmill.shards.task import SnakemakeRule
from corpusmill.store.access import group_access
from corpusmill.store.keeping import (
    delete_paths,
    recent_use,
    reused_versions,
    unnamed_versions,
    withdraw,
)
from corpusmill.store.pool import noted_work
from corpusmill.store.publish import abandoned, building_folders
from corpusmill.store.room import FreedRoom, room_taken
from corpusmill.system import find_room_for_caches
from loaders.errors import InputError
from loaders.format.manifest import POOL
from loaders.format.reference import TAGS, resolve, versions
from loaders.format.usage import mark_of

# Only what a build itself names is deleted: `work` may be a folder that holds other things too.
_KEY = re.compile(r"[0-9a-f]{24}(\.log)?")
_SCRATCH = re.compile(r"\..+\.[0-9a-f]{8}\.tmp")


@dataclass
class _Found:
    """What is found in one dataset's folder."""

    sizes: dict[str, int] = field(default_factory=dict)  # by what would be freed
    dead: list[Path] = field(default_factory=list)  # what no reference reaches
    spared: list[str] = field(default_factory=list)  # a sentence on each version that is in use

    def add_version(self, folder: Path, room: FreedRoom, *, delete: bool) -> None:
        freed = room.by([folder])
        if delete:
            self.dead += [withdraw(folder), mark_of(folder)]
        self.sizes[f"{folder.parent.name}@{folder.name}"] = freed


def collect(config: Path, *, artifacts: bool, delete: bool, force: bool = False) -> Iterator[str]:
    project = Project.open(config)
    find_room_for_caches(project.work)
    verb, sizes = "Freed" if delete else "Would free", list[int]()
    # With this lock no build is using `work`, so all that is half-written there is dead.
    with lock_work(project.work):
        keyed, unused = _written(project.work)
        try:
            # Without outputs there is no need to plan, which would fetch and hash every input.
            used = _used(project) if keyed else set()
            unused += [path for path in keyed if path not in used]
            notes = (project.work / EQUAL).glob("[!.]*")
            unused += [x for x in notes if project.work / (noted_output(x) or "") not in used]
        except InputError as error:
            yield f"{project.work} is left alone, as the config cannot be built: {error}"
        needed, busy, gone = _needed_segments(project, set(unused))
        room = FreedRoom(project.store, lambda name: bool(busy) or name in needed)
        for work in busy:
            yield f"{project.store / POOL} is left alone, as a build may be running in {work}."
        if unused:
            sizes.append(freed := room.by(unused))
            if delete:
                delete_paths(unused)
            yield f"{verb} {size(freed)}: {counted(len(unused), 'unused file')} in {project.work}"
        reused, spare = _reused(project), list[Path]()
        for dataset in _datasets(project.store):
            found = _Found()
            try:
                with group_access(project.store), lock_dataset(dataset):
                    unnamed = [x for x in unnamed_versions(dataset) if x.name not in reused]
                    if dead := abandoned(dataset) + _scratch([dataset, dataset / TAGS]):
                        found.sizes[f"left by dead builds in {dataset}"] = room.by(dead)
                        found.dead += dead
                    for folder in unnamed:
                        with recent_use(folder) as use:
                            if use and not force:
                                found.spared.append(f"{dataset.name}@{folder.name} stays, as {use}")
                            elif not artifacts:
                                spare.append(folder)
                            else:
                                found.add_version(folder, room, delete=delete)
            except (InputError, OSError) as error:
                yield f"{dataset} is left alone: {explain(error, '`gc`') or error}"
            if delete:
                delete_paths(found.dead)
            if artifacts:
                yield from (f"{line}. --force takes it too." for line in found.spared)
            sizes += found.sizes.values()
            yield from (f"{verb} {size(freed)}: {what}" for what, freed in found.sizes.items())
        if room.unpublished:
            sizes.append(room.unpublished)
            yield f"{verb} {size(sizes[-1])}: segments of no version in {project.store / POOL}"
        if delete:
            delete_paths([*room.spare_segments(), *gone])
    if not sizes:
        yield "Nothing to free."
    else:
        yield f"{verb} {size(sum(sizes))} in all." + ("" if delete else " Pass --yes to delete it.")
    if spare:
        yield (
            f"--artifacts would also take {counted(len(spare), 'version')} "
            f"({size(room.by(spare))}), neither tagged, last nor in use."
        )
    if fetched := room_taken([project.work / DOWNLOADS]):
        yield f"Downloads ({size(fetched)}) stay in {project.work / DOWNLOADS}."


def _written(work: Path) -> tuple[list[Path], list[Path]]:
    """What builds have written under a key, and what they left half-written."""
    rules = get_args(SnakemakeRule)
    names = (*rules, *(f"{LOGS}/{rule}" for rule in rules), RECEIPTS, RUNS)
    folders = [work / name for name in names]
    keyed = [path for folder in folders for path in folder.glob("*") if _KEY.fullmatch(path.name)]
    fetched = {*(work / DOWNLOADS).glob("*/*"), *(work / DOWNLOADS / OBJECTS).glob("**/")}
    return keyed, _scratch([work, work / EQUAL, *folders, *sorted(fetched)])


def _used(project: Project) -> set[Path]:
    work, tasks = project.work, project.plan(hash_here=True).tasks
    return {p for t in tasks for p in (work / t.output, work / t.log, receipt_path(work, t.output))}


def _needed_segments(
    project: Project, unused: set[Path]
) -> tuple[set[str], list[Path], list[Path]]:
    """Return what builds, here and elsewhere, still want of the pool.

    These are the files that a build would go on from, the work folders of other builds that may be
    adding to them, and the notes of work folders that are gone.
    """
    needed, busy, gone = set[str](), [], []
    for note, work in [(None, project.work), *noted_work(project.store).items()]:
        try:
            if note and work.samefile(project.work):
                continue
            if note and is_locked(work):
                busy.append(work)
            for output in set((work / "segment").glob("[!.]*")) - unused:
                if receipt := Receipt.read(work, output.name):
                    needed |= {Path(file.path).name for file in receipt.findings.stored_files}
        except FileNotFoundError:
            if note:
                gone.append(note)
        except PermissionError:
            busy.append(work)
    return needed, busy, gone


def _scratch(folders: Iterable[Path]) -> list[Path]:
    return [
        path for folder in folders for path in folder.glob(".*") if _SCRATCH.fullmatch(path.name)
    ]


def _datasets(store: Path) -> list[Path]:
    return [path for path in sorted(store.glob("*")) if versions(path) or building_folders(path)]


def _reused(project: Project) -> set[str]:
    """The versions that the config reuses, or that the rebuild of a staying version needs."""
    found: set[str] = set()
    for settings in project.config.datasets.values():
        for reference in settings.reused_artifacts:
            with suppress(InputError, OSError):
                found.add(resolve(project.path(reference)).name)
    for dataset in _datasets(project.store):
        found |= reused_versions(dataset)
    return found
