"""Raw files in, blocks of rows out. Each format's reader is the module of that name.

Planning imports this package on every run, so readers, and with them Arrow, load on first use.
"""

from collections.abc import Generator, Mapping, Sequence
from importlib import import_module
from pathlib import Path

from corpusmill.config.corpora import Corpus
from corpusmill.readers.base import Block, Located
from corpusmill.readers.locating import locate
from corpusmill.readers.streams import compression

__all__ = ["Block", "Located", "compression", "has_statistics", "locate", "read", "statistics"]


def read(
    corpus: Corpus, files: Mapping[str, Path], langs: Sequence[str]
) -> Generator[Block, None, None]:
    """The rows of one `Located`, empty ones too, with a column for each of `langs`."""
    yield from import_module(f"{__name__}.{corpus.format}").read(corpus, files, langs)


def has_statistics(corpus: Corpus) -> bool:
    return corpus.format == "leipzig"


def statistics(corpus: Corpus, sources: Sequence[Mapping[str, Path]]) -> dict[str, int]:
    """What a corpus's own files say about it, for the manifest."""
    if corpus.format != "leipzig":
        return {}
    from corpusmill.readers.leipzig import count_words

    return count_words(corpus, sources)
