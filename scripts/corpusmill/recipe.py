"""A recipe: one dataset's settings with every input found and hashed. It is all a build needs."""

import os
from pathlib import Path

from corpusmill.config.base import Model
from corpusmill.config.corpora import Corpus
from corpusmill.config.datasets import Dataset
from corpusmill.keys import Unkeyed
from loaders.errors import InputError
from loaders.manifest import digest


def stamp(status: os.stat_result) -> str:
    """Equal for as long as a path leads to one file, and that is not written to.

    No tool can set ctime back. Two files may agree in size and times, but not in their inode.
    """
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


class File(Model):
    path: Unkeyed[str]  # absolute, where the build found it
    bytes: int
    blake3: str
    stamp: Unkeyed[str] = ""

    def checked(self) -> Path:
        """The path, once it is sure that the file still has the digest that keys were made of."""
        path = Path(self.path)
        if stamp(path.stat()) != self.stamp and digest(path) != self.blake3:
            raise InputError(f"{path} changed during the build. Build again.")
        return path


class Source(Model):
    """Files that belong together, such as the two sides of a parallel text."""

    files: dict[str, File]  # by role: a language for `parallel`, else the reader's own names
    revision: Unkeyed[str | None] = None  # of what came from a hub or another artifact

    def checked(self) -> dict[str, Path]:
        return {role: file.checked() for role, file in self.files.items()}


class CorpusSource(Source):
    split: Unkeyed[str]


class Recipe(Model):
    name: str
    dataset: Dataset
    corpora: dict[str, Corpus]
    inputs: dict[str, tuple[CorpusSource, ...]]  # by corpus; a row's file number indexes this
    resources: dict[str, Source]  # by config key: tokenizer, dictionary.source, preprocess, ...
    libraries: dict[str, str]  # name -> version
