"""What `purge` does to a store, in a folder or in a bucket. Both have the same layout."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

from corpusmill.files import replacing
from corpusmill.locks import lock_dataset
from corpusmill.shards.receipts import RECEIPTS
from corpusmill.store.access import group_access
from corpusmill.store.built_in import noted_folders
from corpusmill.store.keeping import delete_paths, recent_use, withdraw
from corpusmill.store.pool import noted_work
from corpusmill.store.publish import building_folders
from corpusmill.store.record import Record
from loaders.errors import InputError
from loaders.format.bucket import Bucket
from loaders.format.manifest import MANIFEST, POOL, SEGMENTS
from loaders.format.reference import LAST, TAGS, last, tags, versions
from loaders.format.s3 import RemoteArtifact
from loaders.format.side_by_side import side_by_side
from loaders.format.usage import mark_of

_THREADS = 8


class StoredVersion(NamedTuple):
    dataset: str
    version: str

    def __str__(self) -> str:
        return f"{self.dataset}@{self.version}"


class PurgedStore(ABC):
    has_gc: bool  # whether `corpusmill gc` frees what no version has

    @abstractmethod
    def versions(self) -> list[StoredVersion]: ...

    @abstractmethod
    def record(self, version: StoredVersion) -> Record:
        """Return the version in a local folder, which holds until the next call."""

    @abstractmethod
    def pointers(self, version: StoredVersion) -> list[str]:
        """Return the files that name it, within its dataset: `last` and its tags."""

    @abstractmethod
    def pooled(self) -> set[str]:
        """Return the segments of the pool, under the names that manifests give them."""

    @abstractmethod
    def leftovers(self) -> list[str]:
        """Return the folders of builds or uploads that have not come to their end."""

    @abstractmethod
    def delete(self, segments: Iterable[str], versions: Iterable[StoredVersion]) -> None:
        """The segments go first, as only a version tells what one holds."""

    def recent_use(self, version: StoredVersion) -> str | None:
        return None

    def work_folders(self) -> list[Path]:
        return []


class StoreFolder(PurgedStore):
    has_gc = True

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise InputError(f"There is no store at {path}. Name one after the file.")
        if versions(path) or (path / MANIFEST).exists():
            raise InputError(f"{path} is within a store. Name the whole store, such as `store`.")
        self._path = path.absolute()

    def versions(self) -> list[StoredVersion]:
        found = [StoredVersion(x.name, name) for x in self._datasets() for name in versions(x)]
        deeper = self._path.glob(f"*/*/*/{MANIFEST}")
        _require_store(str(self._path), found, (str(x.relative_to(self._path)) for x in deeper))
        return found

    def _datasets(self) -> list[Path]:
        return sorted(path for path in self._path.glob("[!.]*") if path.is_dir())

    def record(self, version: StoredVersion) -> Record:
        return Record.open(self._path.joinpath(*version))

    def pointers(self, version: StoredVersion) -> list[str]:
        dataset = self._path / version.dataset
        named = {f"{TAGS}/{tag}": x for tag, x in tags(dataset).items()} | {LAST: last(dataset)}
        return [name for name, found in named.items() if found == version.version]

    def pooled(self) -> set[str]:
        return {f"{SEGMENTS}/{path.name}" for path in (self._path / POOL).glob("*.safetensors")}

    def leftovers(self) -> list[str]:
        found = [folder for dataset in self._datasets() for folder in building_folders(dataset)]
        found += self._path.glob(f"{POOL}/.*.tmp")
        return [str(path.relative_to(self._path)) for path in found]

    def delete(self, segments: Iterable[str], versions: Iterable[StoredVersion]) -> None:
        delete_paths(self._path / POOL / Path(name).name for name in segments)
        for version in versions:
            folder = self._path.joinpath(*version)
            with group_access(self._path), lock_dataset(folder.parent):
                delete_paths(folder.parent / name for name in self.pointers(version))
                withdrawn = withdraw(folder)
            delete_paths([withdrawn, mark_of(folder)])

    def recent_use(self, version: StoredVersion) -> str | None:
        with suppress(PermissionError), recent_use(self._path.joinpath(*version)) as use:
            return use
        return None

    def work_folders(self) -> list[Path]:
        """Return those that builds have noted, and the one that lies beside a store by default."""
        found = [noted.work for x in self._datasets() if (noted := noted_folders(x))]
        found += [*noted_work(self._path).values(), self._path.parent / "work"]
        return sorted({work.resolve() for work in found if (work / RECEIPTS).is_dir()})


class StoreInBucket(PurgedStore):
    has_gc = False

    def __init__(self, url: str, scratch: Path) -> None:
        """`scratch` gets a copy of one version at a time."""
        self._bucket, self._scratch = Bucket(url), scratch

    @cached_property
    def _keys(self) -> list[str]:
        keys = self._bucket.every_key()
        self._bucket.is_known_to_work = True
        return keys

    def _folders(self) -> dict[StoredVersion, list[str]]:
        found: dict[StoredVersion, list[str]] = {}
        for key in self._keys:
            if match := re.match("([^/.][^/]*)/([0-9a-f]{16})/", key):
                found.setdefault(StoredVersion(*match.groups()), []).append(key)
        return found

    def versions(self) -> list[StoredVersion]:
        found = [x for x, keys in self._folders().items() if _manifest(x) in keys]
        _require_store(self._bucket.url, found, self._keys)
        return found

    def record(self, version: StoredVersion) -> Record:
        document = self._bucket.read(_manifest(version)) or b""
        remote, folder = RemoteArtifact(self._bucket, *version, document), self._scratch / "version"
        files = remote.manifest().files
        # Segments are named by their content, so those of the last version need not come again.
        shared = {name for name in files if name.startswith(f"{SEGMENTS}/")}
        there = {str(x.relative_to(folder)) for x in folder.rglob("*") if x.is_file()}
        delete_paths(folder / name for name in there - shared)

        def fetch(name: str) -> None:
            if ".." in PurePosixPath(name).parts or name.startswith("/"):
                raise remote.damaged(MANIFEST, f"lists {name}, which is outside the artifact")
            with replacing(folder / name) as scratch:
                remote.copy(name, scratch, files.get(name))

        side_by_side(fetch, sorted({MANIFEST, *files} - (there & shared)), _THREADS)
        return Record.open(folder)

    def pointers(self, version: StoredVersion) -> list[str]:
        pattern = re.compile(f"{re.escape(version.dataset)}/({LAST}|{TAGS}/.+)")
        found = filter(None, map(pattern.fullmatch, self._keys))
        named = {match[1]: self._bucket.read(match[0]) or b"" for match in found}
        return [name for name, text in named.items() if text.strip() == version.version.encode()]

    def pooled(self) -> set[str]:
        return {key.replace(POOL, SEGMENTS, 1) for key in self._keys if key.startswith(f"{POOL}/")}

    def leftovers(self) -> list[str]:
        return ["/".join(x) for x, keys in self._folders().items() if _manifest(x) not in keys]

    def delete(self, segments: Iterable[str], versions: Iterable[StoredVersion]) -> None:
        keys = [name.replace(SEGMENTS, POOL, 1) for name in segments]
        for version in versions:
            keys += [f"{version.dataset}/{name}" for name in self.pointers(version)]
            keys += [_manifest(version), *(set(self._folders()[version]) - {_manifest(version)})]
        for key in keys:
            self._bucket.delete(key)


def _require_store(place: str, found: list[StoredVersion], files: Iterable[str]) -> None:
    """Refuse a place above or within a store, where nothing would be found."""
    for file in () if found else files:
        if match := re.fullmatch(f"(.+)/[^/]+/[0-9a-f]{{16}}/{MANIFEST}", f"{place}/{file}"):
            raise InputError(f"{place} is no store. Name the whole store, such as {match[1]}.")


def _manifest(version: StoredVersion) -> str:
    return "/".join([*version, MANIFEST])


@contextmanager
def opened_store(place: str) -> Iterator[PurgedStore]:
    if "://" not in place:
        yield StoreFolder(Path(place).expanduser())
        return
    # Here rather than in /tmp, which is often small.
    with TemporaryDirectory(prefix="purge-", dir=Path.cwd()) as scratch:
        yield StoreInBucket(place, Path(scratch))
