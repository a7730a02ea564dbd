"""From a name or a glob to files, in an order that neither locale nor compression changes.

Paths are strings here, for speed: every build lists a corpus, which may have a million files.
"""

# ruff: noqa: PTH110, PTH111, PTH112, PTH113, PTH118, PTH122, PTH207
import glob
import os
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from corpusmill.readers.streams import SUFFIXES, bare, is_litter
from loaders.errors import InputError


class Tree:
    """Where names are looked up: the file system, from the folder `base`."""

    def __init__(self, base: Path) -> None:
        self.root = os.path.join(base.absolute(), "")

    def absolute(self, name: str) -> str:
        # Not resolved: a link's own suffix says how it is compressed.
        return str(Path(self.root, os.path.expanduser(name)))

    def is_file(self, path: str) -> bool:
        return os.path.isfile(path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def exists(self, path: str) -> bool:
        return os.path.exists(path)

    def below(self, folder: str) -> Iterator[str]:
        return below(folder)

    def glob(self, pattern: str) -> list[str]:
        return glob.glob(os.path.expanduser(pattern), root_dir=self.root, recursive=True)

    def missing(self, path: str) -> InputError:
        fault = f"Nothing matches {path}" if glob.has_magic(path) else f"{path} does not exist"
        return InputError(
            f"{fault}, plain or compressed. Correct the corpus's `splits`; "
            "a relative path starts at the config file's folder."
        )

    def spellings(self, path: str) -> list[str]:
        """Those of a file's plain and compressed names that exist."""
        return [path + suffix for suffix in ("", *SUFFIXES) if self.is_file(path + suffix)]

    def globbed(self, pattern: str) -> list[str]:
        """What matches, compressed or not. Characters in the root are never wildcards."""
        suffixes = ("",) if pattern.endswith("*") else ("", *SUFFIXES)
        names = (name for suffix in suffixes for name in self.glob(pattern + suffix))
        spelt = set(os.path.expanduser(pattern).split("/"))  # a folder that it names is wanted
        return [
            os.path.join(self.root, name)
            for name in names
            if not any(is_litter(part) and part not in spelt for part in name.split("/"))
        ]

    def matches(self, name: str) -> list[str]:
        """The files and folders that a name stands for. A name that exists is never a glob."""
        path = self.absolute(name)
        found = [path] if self.exists(path) else self.spellings(path) or self.globbed(name)
        if not found:
            raise self.missing(path)
        return found


def side_names(path: str, suffix: str) -> list[str]:
    """The names that a field's file may have beside train.txt: train.txt.SUFFIX or train.SUFFIX."""
    stems = bare(path), os.path.splitext(bare(path))[0]
    return [f"{stem}.{suffix}" for stem in dict.fromkeys(stems)]


def below(folder: str) -> Iterator[str]:
    """The files in a folder and its subfolders, but for hidden ones."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if is_litter(entry.name):
                continue
            if entry.is_dir():
                yield from below(entry.path)
            elif entry.is_file():
                yield entry.path
            else:
                raise InputError(f"{entry.path} is a broken link or not a regular file: remove it.")


def ordered(paths: Iterable[str]) -> list[str]:
    named = sorted((bare(path), path) for path in set(paths))
    for (name, one), (same, other) in pairwise(named):
        if name == same:
            raise InputError(
                f"Both {one} and {other} exist, and either may be meant. "
                "Remove one, or name the file in full."
            )
    return [path for _, path in named]
