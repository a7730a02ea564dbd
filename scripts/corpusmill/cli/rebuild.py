"""`corpusmill rebuild`: build an artifact again from its own record, and compare."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from corpusmill.cli.progress import show_progress
from corpusmill.config.recipe import File, InputFiles, Recipe
from corpusmill.config.whole import Config
from corpusmill.execution.drive import Execution, execute
from corpusmill.formatting import indented, printable
from corpusmill.locks import lock_work
from corpusmill.planning.code import libraries
from corpusmill.planning.digests import hash_files
from corpusmill.planning.freeze import plan_recipes
from corpusmill.planning.plan import DOWNLOADS
from corpusmill.planning.pretrained import from_hub
from corpusmill.readers import locate
from corpusmill.remote.addresses import copy_path
from corpusmill.remote.copies import fetch
from corpusmill.remote.service import StateGoneError
from corpusmill.report.differing_rows import differing_rows
from corpusmill.store.built_in import project_folders
from corpusmill.store.record import Record
from corpusmill.system import find_room_for_caches
from corpusmill.tokenizers.config import PretrainedConfig
from loaders.errors import HIDDEN, InputError
from loaders.format.manifest import FORMAT, read_recipe


def rebuild(folder: Path, places: Sequence[Path], store: Path | None, execution: Execution) -> str:
    old, recorded = Record.open(folder), Recipe.model_validate(read_recipe(folder))
    base = project_folders(folder)[0].base
    # Here rather than in /tmp, which is often small and is not shared with a cluster's nodes.
    with TemporaryDirectory(prefix="rebuild-", dir=Path.cwd()) as name:
        work, store = Path(name) / "work", (store or Path(name) / "store").absolute()
        find_room_for_caches(work)
        with lock_work(work) as lock:
            recipe = _Finder(recorded, base, [folder, *places], work).relocated()
            shard_mb = Config.model_fields["shard_mb"].default
            plan = plan_recipes([recipe], base, work, store, shard_mb)
            is_complete = execute(plan, execution, lock, show_progress)
        if not is_complete:
            return "The rebuild did not run to its end, so nothing is confirmed."
        return _confirmation(old, Record.open(plan.artifacts()[recipe.name]))


def _confirmation(old: Record, new: Record) -> str:
    """Say that the rebuild gave the same, or refuse it with all that differs."""
    if new.manifest.version == old.manifest.version:
        return f"Rebuilt {new.title}: the version is confirmed."
    differences = [
        f"the vocabulary of {side}"
        for side in old.manifest.columns
        if len({tuple(record.tokenizer(side).dictionary.tokens) for record in (old, new)}) > 1
    ]
    differences += differing_rows(old, new)
    if not differences and old.manifest.format != FORMAT:
        return (
            f"Rebuilt {old.title}: its rows and vocabulary are confirmed. In today's format they "
            f"have the version {new.manifest.version}."
        )
    files = dict(old.manifest.files.items() ^ new.manifest.files.items())
    changes = "; ".join(
        f"{library} was {version} and is {libraries().get(library, 'not installed')}"
        for library, version in old.recipe["libraries"].items()
        if libraries().get(library) != version
    )
    cause = (
        f"Libraries differ: {changes}. Install the recorded versions and rebuild."
        if changes
        else "The libraries are the same, so a hook is not repeatable or corpusmill's code differs."
    )
    if old.manifest.format != FORMAT:
        cause += " An earlier release built it: the changelog lists the rules that have changed."
    lines = indented(map(printable, differences or sorted(files)[:3] or ["the manifest"]))
    heading = f"The rebuild of {old.title} from the same inputs differs in:"
    raise InputError("\n".join([heading, *lines, cause]))


class _Finder:
    """Finds each recorded input by its digest: where it was, below `places`, or by fetching it."""

    def __init__(self, recipe: Recipe, base: Path, places: Sequence[Path], work: Path) -> None:
        self.recipe, self.base, self.places, self.work = recipe, base, places, work
        sources = [*recipe.resources.values(), *(s for x in recipe.inputs.values() for s in x)]
        self.missing = {file.blake3: file for source in sources for file in source.files.values()}
        self.wanted = [file for source in sources for file in source.files.values()]
        self.found: dict[str, File] = {}

    def relocated(self) -> Recipe:
        self._take([self.base / file.path for file in self.wanted])
        for place in self.places:
            if self.missing:
                self._take([place, *place.absolute().rglob("*")])
        for paths in self._fetched():
            self._take(paths)
        if self.missing:
            raise self._refusal(next(iter(self.missing.values())))
        inputs = {
            name: tuple(map(self._moved, sources)) for name, sources in self.recipe.inputs.items()
        }
        resources = {key: self._moved(source) for key, source in self.recipe.resources.items()}
        update = {"inputs": inputs, "resources": resources, "libraries": libraries()}
        return self.recipe.model_copy(update=update)

    def _refusal(self, file: File) -> InputError:
        if file.origin:
            fault = f"{file.origin.url} has changed or is gone"
        elif (self.base / file.path).is_file():
            fault = f"{file.path} has changed"
        else:
            fault = f"{file.path} is missing"
        return InputError(
            f"The input {fault}. The build read {file.bytes:,} bytes with BLAKE3 {file.blake3}. "
            "Name a folder that holds that file with --inputs."
        )

    def _take(self, paths: Sequence[Path]) -> None:
        sizes = {file.bytes for file in self.missing.values()}
        fitting = {p.absolute() for p in paths if p.is_file() and p.stat().st_size in sizes}
        for file in hash_files(fitting, self.work).values():
            if self.missing.pop(file.blake3, None):
                self.found[file.blake3] = file

    def _lacks(self, source: InputFiles) -> bool:
        return any(f.blake3 in self.missing and not f.origin for f in source.files.values())

    def _objects(self, cache: Path) -> list[Path]:
        """Fetch the remote files that are missing. A new ETag need not mean new content."""
        files = {x.origin.url: (x, x.origin) for x in self.missing.values() if x.origin}
        objects = {copy_path(url, cache): replace(x, etag="") for url, (_, x) in files.items()}
        try:
            fetch(objects)
        except StateGoneError as error:
            raise self._refusal(files[error.wanted.url][0]) from None
        return list(objects)

    def _fetched(self) -> Iterator[list[Path]]:
        """What came from a bucket, a hub or a URL, at the recorded revision."""
        cache = self.work / DOWNLOADS
        yield self._objects(cache)
        for key, config in self.recipe.dataset.tokenizers.items():
            source = self.recipe.resources.get(key)
            is_hub = source and source.revision
            if isinstance(config, PretrainedConfig) and source and is_hub and self._lacks(source):
                yield list(from_hub(config.path, source.revision, cache).files.values())
        for name, corpus in self.recipe.corpora.items():
            for source in self.recipe.inputs[name]:
                was_fetched = any(DOWNLOADS in Path(f.path).parts for f in source.files.values())
                if was_fetched and self._lacks(source):
                    pinned = {"revision": source.revision} if corpus.is_on_hub else {}
                    corpus = corpus.model_copy(update=pinned)
                    base = self.places[-1].absolute()
                    langs = [role for role in source.files if role in corpus.languages]
                    try:
                        found = locate(corpus, source.split, langs, base, cache)
                    except InputError as error:
                        if HIDDEN not in corpus.model_dump_json():
                            raise
                        raise InputError(
                            f"The input {next(iter(source.files.values())).path} came from a URL "
                            "whose login and query an artifact does not record. Fetch the file, "
                            f"and name its folder with --inputs. Without them: {error}"
                        ) from None
                    yield [path for located in found for path in located.files.values()]

    def _moved(self, source: InputFiles) -> InputFiles:
        """A moved file is linked under its recorded path: its name says how to open it."""
        files = {}
        for role, file in source.files.items():
            recorded = {"member": file.member, "origin": file.origin}
            found = self.found[file.blake3].model_copy(update=recorded)
            files[role] = found
            if Path(found.path) != self.base / file.path:
                parts = (part for part in Path(file.path).parts if part not in ("/", ".."))
                link = self.work.joinpath("inputs", *parts)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(found.path)
                files[role] = found.model_copy(update={"path": str(link)})
        return source.model_copy(update={"files": files})
