"""`corpusmill rebuild`: build an artifact again from its own record, and compare."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from corpusmill.cli.progress import show_progress
from corpusmill.config.load import Config
from corpusmill.config.recipe import File, InputFiles, Recipe
from corpusmill.config.tokenizers import PretrainedConfig
from corpusmill.execution.drive import Execution, execute
from corpusmill.locks import lock_work
from corpusmill.planning.code import libraries
from corpusmill.planning.digests import hash_files
from corpusmill.planning.freeze import plan_recipes
from corpusmill.planning.plan import DOWNLOADS
from corpusmill.planning.resources import from_hub
from corpusmill.readers import locate
from corpusmill.store.corrections import corrections, untraceable
from loaders.errors import InputError
from loaders.format.manifest import Manifest, read_recipe


def rebuild(folder: Path, places: Sequence[Path], store: Path | None, execution: Execution) -> str:
    manifest = Manifest.read(folder)
    recorded = Recipe.model_validate(read_recipe(folder))
    # Here rather than in /tmp, which is often small and is not shared with a cluster's nodes.
    with TemporaryDirectory(prefix="rebuild-", dir=Path.cwd()) as name:
        work = Path(name) / "work"
        with lock_work(work) as lock:
            recipe = _Finder(recorded, [folder, *places], work).relocated()
            shard_mb = Config.model_fields["shard_mb"].default
            plan = plan_recipes(
                [recipe], work, (store or Path(name) / "store").absolute(), shard_mb
            )
            is_complete = execute(plan, execution, lock, show_progress)
        if not is_complete:
            return "The rebuild did not run to its end, so nothing is confirmed."
        again = Manifest.read(plan.artifacts()[recipe.name])
    changes = "; ".join(
        f"{library} was {version} and is {libraries().get(library, 'not installed')}"
        for library, version in recorded.libraries.items()
        if libraries().get(library) != version
    )
    if again.version == manifest.version:
        return f"Rebuilt {recipe.name}@{again.version}: the version is confirmed."
    files = [f for f in manifest.files | again.files if manifest.files.get(f) != again.files.get(f)]
    cause = " ".join(corrections(recorded, manifest, again))
    cause = cause or untraceable(recorded) + (
        f"Libraries differ: {changes}. Install the recorded versions and rebuild."
        if changes
        else "The libraries are the same, so a hook is not repeatable or corpusmill's code differs."
    )
    raise InputError(
        f"The rebuild gave {again.version}, not {manifest.version}, from the same inputs; "
        f"{', '.join(files[:3]) or 'the manifest'} differ. {cause}"
    )


class _Finder:
    """Finds each recorded input by its digest: where it was, below `places`, or by fetching it."""

    def __init__(self, recipe: Recipe, places: Sequence[Path], work: Path) -> None:
        self.recipe, self.places, self.work = recipe, places, work
        sources = [*recipe.resources.values(), *(s for x in recipe.inputs.values() for s in x)]
        self.missing = {file.blake3: file for source in sources for file in source.files.values()}
        self.wanted = [file for source in sources for file in source.files.values()]
        self.found: dict[str, File] = {}

    def relocated(self) -> Recipe:
        self._take([Path(file.path) for file in self.wanted])
        for place in self.places:
            if self.missing:
                self._take([place, *place.absolute().rglob("*")])
        for paths in self._fetched():
            self._take(paths)
        for file in self.missing.values():
            fault = "has changed" if Path(file.path).is_file() else "is missing"
            raise InputError(
                f"The input {file.path} {fault}. The build read {file.bytes:,} bytes with BLAKE3 "
                f"{file.blake3}. Name a folder that holds that file with --inputs."
            )
        inputs = {name: tuple(map(self._moved, own)) for name, own in self.recipe.inputs.items()}
        resources = {key: self._moved(source) for key, source in self.recipe.resources.items()}
        update = {"inputs": inputs, "resources": resources, "libraries": libraries()}
        return self.recipe.model_copy(update=update)

    def _take(self, paths: Sequence[Path]) -> None:
        sizes = {file.bytes for file in self.missing.values()}
        fitting = {p.absolute() for p in paths if p.is_file() and p.stat().st_size in sizes}
        for file in hash_files(fitting, self.work).values():
            if self.missing.pop(file.blake3, None):
                self.found[file.blake3] = file

    def _lacks(self, source: InputFiles) -> bool:
        return any(f.blake3 in self.missing for f in source.files.values())

    def _fetched(self) -> Iterator[list[Path]]:
        """What came from a hub or a URL, at the recorded revision."""
        cache = self.work / DOWNLOADS
        for key, config in self.recipe.dataset.tokenizers.items():
            source = self.recipe.resources.get(key)
            is_hub = source and source.revision
            if isinstance(config, PretrainedConfig) and source and is_hub and self._lacks(source):
                yield list(from_hub(config.path, source.revision, cache).files.values())
        for name, corpus in self.recipe.corpora.items():
            for source in self.recipe.inputs[name]:
                was_fetched = any(DOWNLOADS in Path(f.path).parts for f in source.files.values())
                if was_fetched and self._lacks(source):
                    pinned = {"revision": source.revision} if corpus.format == "huggingface" else {}
                    corpus = corpus.model_copy(update=pinned)
                    base = self.places[-1].absolute()
                    langs = [role for role in source.files if role in corpus.languages]
                    found = locate(corpus, source.split, langs, base, cache)
                    yield [path for located in found for path in located.files.values()]

    def _moved(self, source: InputFiles) -> InputFiles:
        """A moved file is linked under its recorded path: its name says how to open it."""
        files = {}
        for role, file in source.files.items():
            found = self.found[file.blake3].model_copy(update={"member": file.member})
            files[role] = found
            if found.path != file.path:
                link = self.work / "inputs" / file.path.lstrip("/")
                link.parent.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(found.path)
                files[role] = found.model_copy(update={"path": str(link)})
        return source.model_copy(update={"files": files})
