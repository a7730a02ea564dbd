"""Looking up names and globs in buckets and on the hub, as in a folder.

Its paths are those of the objects' copies, which need not be there yet. Only the folders that a
name leads through are listed, each from the letters before the first wildcard, and only once.
"""

import glob
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from corpusmill.readers.paths import Tree
from corpusmill.readers.streams import is_litter
from corpusmill.remote.addresses import OBJECTS, Address, RemoteObject, is_path
from corpusmill.remote.copies import connect
from loaders.errors import InputError

_Entries = dict[str, RemoteObject | None]  # by name; a folder has no object


class RemoteTree(Tree):
    """One bucket or repository. A folder is a key that ends in a slash, or "" for the top."""

    def __init__(self, home: str, downloads: Path) -> None:
        super().__init__(downloads / OBJECTS / Address(home, "").local_name)
        self.home, self._service = home, connect(home)
        self._entries = defaultdict[str, _Entries](dict)  # by folder
        self._listed = set[str]()  # prefixes
        self._listed_below = set[str]()  # folders, with all their subfolders
        self._ambiguous = set[str]()  # keys of both an object and a folder

    def absolute(self, name: str) -> str:
        return str(Path(self.root, name))

    def object(self, path: str) -> RemoteObject | None:
        folder, name = self._split(path)
        return self._folder(folder, name).get(name)

    def is_file(self, path: str) -> bool:
        return self.object(path) is not None

    def is_folder(self, path: str) -> bool:
        if not self.exists(path) or self.is_file(path):
            return False
        if f"{path}/" != self.root:
            self._usable(path.removeprefix(self.root))
        return True

    def exists(self, path: str) -> bool:
        if f"{path}/" == self.root:
            return True
        folder, name = self._split(path)
        return name in self._folder(folder, name)

    def below(self, folder: str) -> Iterator[str]:
        key = f"{folder}/".removeprefix(self.root)
        self._list_below(key)
        for name, found in self._entries[key].items():
            if not is_litter(name):
                path = self.root + self._usable(key + name)
                yield from [path] if found else self.below(path)

    def glob(self, pattern: str) -> list[str]:
        found = self._fitting("", pattern.removesuffix("/").split("/"))
        keys = list(map(self._usable, found))
        return [x for x in keys if self.is_folder(self.root + x)] if pattern[-1:] == "/" else keys

    def missing(self, path: str) -> InputError:
        url = f"{self.home}/{path.removeprefix(self.root)}"
        fault = f"Nothing matches {url}" if glob.has_magic(url) else f"{url} does not exist"
        return InputError(f"{fault}, plain or compressed. Correct the corpus's `splits`.")

    def _fitting(self, folder: str, patterns: Sequence[str]) -> Iterator[str]:
        """Yield the keys that match, by the rules of Python's `glob`."""
        first, *rest = patterns
        if first == "**":
            self._list_below(folder)
            yield from self._fitting(folder, rest or ["*"])
            for name, found in self._entries[folder].items():
                if not found and not name.startswith("."):
                    yield from self._fitting(f"{folder}{name}/", patterns)
        elif rest and not glob.has_magic(first):
            yield from self._fitting(f"{folder}{first}/", rest)
        else:
            for name, found in list(self._folder(folder, re.split(r"[*?[]", first)[0]).items()):
                is_hidden = name.startswith(".") and not first.startswith(".")
                if is_hidden or not fnmatchcase(name, first):
                    continue
                if not rest:
                    yield folder + name
                elif not found:
                    yield from self._fitting(f"{folder}{name}/", rest)

    def _usable(self, key: str) -> str:
        if not is_path(key):
            raise InputError(
                f"{self.home}/{key} has an empty part, `.` or `..`, which no file's path can have. "
                "Rename it, or write a glob that leaves it out."
            )
        if key in self._ambiguous:
            raise InputError(
                f"{self.home}/{key} is both an object and a folder, and either may be meant. "
                "Rename one, or name the files in that folder."
            )
        return key

    def _split(self, path: str) -> tuple[str, str]:
        folder, slash, name = path.removeprefix(self.root).rpartition("/")
        return folder + slash, name

    def _folder(self, folder: str, start: str) -> _Entries:
        """Return the folder's entries, with at least all that begin with `start`."""
        start = start if self._service.lists_by_prefix else ""
        prefixes = (folder + start[:length] for length in range(len(start) + 1))
        if self._listed.isdisjoint(prefixes) and not self._is_listed_below(folder):
            self._list(folder + start, recursive=False)
            self._listed.add(folder + start)
        return self._entries[folder]

    def _is_listed_below(self, folder: str) -> bool:
        return any(map(folder.startswith, self._listed_below))

    def _list_below(self, folder: str) -> None:
        if not self._is_listed_below(folder):
            self._list(folder, recursive=True)
            self._listed_below.add(folder)

    def _list(self, prefix: str, *, recursive: bool) -> None:
        for key, found in self._service.listing(prefix, recursive=recursive):
            *parents, name = key.split("/")
            folder = ""
            for parent in parents:
                self._add(folder, parent, None)
                folder += f"{parent}/"
            self._add(folder, name, found)

    def _add(self, folder: str, name: str, found: RemoteObject | None) -> None:
        """A bucket may have an object and a folder of one name. An empty one marks the folder."""
        known = self._entries[folder].setdefault(name, found)
        if (file := known or found) and not (known and found):
            self._entries[folder][name] = None
            if file.bytes:
                self._ambiguous.add(folder + name)
