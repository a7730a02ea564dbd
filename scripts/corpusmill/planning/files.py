"""Find a single file or folder that a dataset names, on the disk or at a remote address."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from corpusmill.readers.base import Located
from corpusmill.readers.remote_tree import RemoteTree
from corpusmill.remote.addresses import Address, is_remote
from corpusmill.remote.copies import FetchNote, discard, fetch
from loaders.errors import InputError


def local_path(name: str, base: Path, cache: Path, companions: Iterable[str] = ()) -> Path:
    """Return where the file or folder is on the disk, if it exists at all.

    A remote file is fetched into `cache`, with those of the `companions` that lie beside it. Of a
    remote folder only the `companions` are fetched, as it may also hold a model's weights.
    """
    if not is_remote(name):
        return base / Path(name).expanduser()
    address = Address.parse(name)
    tree = RemoteTree(address.home, cache)
    path = Path(tree.absolute(address.key))
    if tree.is_folder(str(path)):
        path.mkdir(parents=True, exist_ok=True)
        wanted = [path / companion for companion in companions]
    else:
        wanted = [path, *(path.parent / companion for companion in companions)]
    objects = {copy: found for copy in wanted if (found := tree.object(str(copy)))}
    for copy in wanted:
        if copy not in objects and copy.is_file():  # its object has been deleted
            discard(copy)
    fetch(objects)
    return path


def with_origins(located: Located, cache: Path) -> Located:
    """Return the files with the object of each that `local_path` has fetched."""
    copies = (path for path in located.files.values() if path.is_relative_to(cache.absolute()))
    objects = {path: note.origin for path in copies if (note := FetchNote.of(path))}
    return replace(located, objects=objects)


def existing_file(
    key: str, name: str, base: Path, cache: Path, companions: Iterable[str] = ()
) -> Path:
    """Return `local_path`, or refuse the config's `key` if that is no file."""
    path = local_path(name, base, cache, companions)
    if not path.is_file():
        raise missing_file(key, name, path)
    return path


def missing_file(key: str, name: str, path: Path) -> InputError:
    if is_remote(name):
        return InputError(f"{key}: there is no file {name}. Correct the address.")
    return InputError(f"{key}: there is no file {path}. Paths are relative to the config file.")
