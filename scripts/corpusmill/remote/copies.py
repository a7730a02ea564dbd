"""Copies of remote objects. Beside each lies a hidden note of its ETag and its digest."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from multiprocessing.pool import ThreadPool
from pathlib import Path

from corpusmill.files import (
    are_same_on_any_node,
    names_in,
    read_checked,
    replacing,
    sync,
    write_checked,
)
from corpusmill.remote.addresses import Address, RemoteObject
from corpusmill.remote.service import Service, StateGoneError
from loaders.format.manifest import digest
from loaders.format.stamps import stamp

# Less than this is fetched sooner than a round of jobs would start.
MUCH_BYTES = 2**25
MANY_OBJECTS = 100

_THREADS = 8  # they wait for the network, and need no core each


class MuchToFetchError(Exception):
    """Jobs are to fetch these objects."""

    def __init__(self, objects: dict[Path, RemoteObject]) -> None:
        self.objects = objects  # by the place of the copy


@dataclass(frozen=True)
class FetchNote:
    origin: RemoteObject
    blake3: str
    stamp: str  # of the copy, when it had that digest

    @classmethod
    def of(cls, copy: Path) -> "FetchNote | None":
        if not (fields := read_checked(_note_path(copy))):
            return None
        return cls(RemoteObject(**fields["origin"]), fields["blake3"], fields["stamp"])

    def holds_for(self, copy_stamp: str) -> bool:
        """Tell whether the copy is untouched."""
        return are_same_on_any_node(copy_stamp, self.stamp)


def connect(home: str) -> Service:
    """Return the service for a bucket or a repository. Its library is imported only now."""
    if home.startswith("hf://"):
        from corpusmill.remote.repositories import RepositoryService

        return RepositoryService(home)
    from corpusmill.remote.buckets import BucketService

    return BucketService(home)


def unfetched(objects: Mapping[Path, RemoteObject]) -> dict[Path, RemoteObject]:
    """Return those that have no copy yet, or one of another state."""
    names = cache(names_in)

    def is_fetched(path: Path, wanted: RemoteObject) -> bool:
        note = FetchNote.of(path) if path.name in names(path.parent) else None
        state = wanted.etag, wanted.bytes
        return note is not None and (note.origin.etag, note.origin.bytes) == state

    return {path: wanted for path, wanted in objects.items() if not is_fetched(path, wanted)}


def fetch(objects: Mapping[Path, RemoteObject]) -> None:
    """Fetch those that need it, in this process. A copy appears only when it is whole."""
    service = cache(connect)

    def fetch_one(item: tuple[Path, RemoteObject]) -> None:
        path, wanted = item
        address = Address.split(wanted.url)
        with replacing(path) as scratch:
            service(address.home).download(address.key, wanted, scratch)
            if scratch.stat().st_size != wanted.bytes:
                raise StateGoneError(wanted)
            sync(scratch)
            found = digest(scratch)
            _note_path(path).unlink(missing_ok=True)  # it must not stand beside the new copy
        write_checked(_note_path(path), asdict(FetchNote(wanted, found, stamp(path.stat()))))

    if needed := unfetched(objects):
        with ThreadPool(_THREADS) as pool:  # unlike an executor, it does not hold up Ctrl-C
            list(pool.imap_unordered(fetch_one, needed.items()))


def fetch_if_little(objects: Mapping[Path, RemoteObject]) -> None:
    """Fetch here what is not worth a round of jobs, and raise `MuchToFetchError` for more."""
    needed = unfetched(objects)
    if len(needed) > MANY_OBJECTS or sum(wanted.bytes for wanted in needed.values()) > MUCH_BYTES:
        raise MuchToFetchError(needed)
    fetch(needed)


def discard(copy: Path) -> None:
    _note_path(copy).unlink(missing_ok=True)
    copy.unlink(missing_ok=True)


def _note_path(copy: Path) -> Path:
    return copy.with_name(f".{copy.name}.origin")
