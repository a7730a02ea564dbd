"""From a name or a glob to files, in an order that neither locale nor compression changes.

Paths are strings here, for speed: every build lists a corpus, which may have a million files.
"""

# ruff: noqa: PTH110, PTH111, PTH113, PTH118, PTH119, PTH122, PTH207
import glob
import os
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from corpusmill.readers.streams import SUFFIXES, bare, is_litter
from loaders.errors import InputError


def absolute(name: str, base: Path) -> str:
    # Not resolved: a link's own suffix says how it is compressed.
    return str(base.absolute() / os.path.expanduser(name))


def spellings(path: str) -> list[str]:
    """Those of a file's plain and compressed names that exist."""
    return [path + suffix for suffix in ("", *SUFFIXES) if os.path.isfile(path + suffix)]


def side_names(path: str, suffix: str) -> list[str]:
    """The names that a field's file may have beside train.txt: train.txt.SUFFIX or train.SUFFIX."""
    stems = bare(path), os.path.splitext(bare(path))[0]
    return [f"{stem}.{suffix}" for stem in dict.fromkeys(stems)]


def is_xml(name: object) -> bool:
    return bare(str(name)).lower().endswith(".xml")


def globbed(pattern: str, base: Path) -> list[str]:
    """What matches, compressed or not. Characters in `base` are never wildcards."""
    root = os.path.join(base.absolute(), "")
    pattern = os.path.expanduser(pattern)
    if pattern.endswith("*"):
        names = glob.glob(pattern, root_dir=root, recursive=True)
    else:
        names = [
            name
            for suffix in ("", *SUFFIXES)
            for name in glob.glob(pattern + suffix, root_dir=root, recursive=True)
        ]
    return [os.path.join(root, name) for name in names if not is_litter(os.path.basename(name))]


def matches(name: str, base: Path) -> list[str]:
    """The files and folders that a name stands for. A name that exists is never a glob."""
    path = absolute(name, base)
    found = [path] if os.path.exists(path) else spellings(path) or globbed(name, base)
    if not found:
        raise missing(path)
    return found


def missing(path: str) -> InputError:
    fault = f"Nothing matches {path}" if glob.has_magic(path) else f"{path} does not exist"
    return InputError(
        f"{fault}, plain or compressed. Correct the corpus's `splits`; "
        "a relative path starts at the config file's folder."
    )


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
