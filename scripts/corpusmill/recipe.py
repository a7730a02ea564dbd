"""A recipe: one dataset's settings with every input found and hashed. It is all a build needs."""

from corpusmill.config.base import Model
from corpusmill.config.corpora import Corpus
from corpusmill.config.datasets import Dataset


class File(Model):
    path: str  # absolute, where the build found it
    bytes: int
    blake3: str


class Source(Model):
    """Files that belong together, such as the two sides of a parallel text."""

    files: dict[str, File]  # by role: a language for `parallel`, else the reader's own names
    revision: str | None = None  # of what came from a hub


class CorpusSource(Source):
    split: str


class Recipe(Model):
    name: str
    dataset: Dataset
    corpora: dict[str, Corpus]
    inputs: dict[str, tuple[CorpusSource, ...]]  # by corpus; a row's file number indexes this
    resources: dict[str, Source]  # by config key: tokenizer, dictionary.source, preprocess, ...
    libraries: dict[str, str]  # name -> version
