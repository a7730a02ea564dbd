"""Raw files in, blocks of rows out. Each format is one file in `formats/`."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path

from corpusmill.config.corpora import Corpus
from corpusmill.errors import printable_errors
from corpusmill.readers.base import WHOLE_FILE, Block, FilePart, Located, side_role
from corpusmill.readers.faults import Faults
from corpusmill.readers.fields import typed
from corpusmill.readers.format import Format, ReadRequest
from corpusmill.readers.locating import Places, refuse_shared_field_files
from corpusmill.readers.paths import Tree
from corpusmill.readers.streams import compression
from corpusmill.shards.file_ends import FileEnd
from loaders.errors import InputError

__all__ = [
    "Block",
    "FilePart",
    "Located",
    "compression",
    "has_statistics",
    "is_divisible",
    "lines_before",
    "locate",
    "named_files",
    "read",
    "side_role",
    "statistics",
]


def locate(
    corpus: Corpus, split: str, langs: Sequence[str], base: Path, cache: Path
) -> list[Located]:
    """A split's local files in reading order. What must be fetched goes under `cache`, once.

    Remote objects are only listed, but for archives, whose members must be known.
    """
    places = Places(Tree(base), cache)
    try:
        with printable_errors():
            found = list(_format(corpus).locate(split, langs, places))
    except OSError as error:
        raise InputError(f"Cannot use {error.filename or cache}: {error.strerror}.") from None
    refuse_shared_field_files(corpus.fields, found)
    found = list(map(places.with_members, found)) if places.archives else found
    return list(map(places.with_objects, found)) if places.remotes else found


def named_files(corpus: Corpus) -> Iterator[list[str]]:
    """Yield the paths, globs and folders of the config, each with its other possible names."""
    return _format(corpus).named_files()


def is_divisible(corpus: Corpus, path: str) -> bool:
    """Whether several jobs can share the reading of a file of this name."""
    return _format(corpus).is_divisible and not compression(path)


def read(
    corpus: Corpus,
    files: Mapping[str, Path],
    langs: Sequence[str],
    part: FilePart = WHOLE_FILE,
    *,
    allow_faults: bool = False,
    ends: dict[str, FileEnd] | None = None,
) -> Generator[Block, None, None]:
    """The rows of one `Located`, empty ones too, with a column for each of `langs`.

    Part 0 holds the first row, and its lines are the file's. A later part counts its lines from 1:
    add the line of the last row before it. Errors name the file's own line in every part.
    A file that is not divisible is all in part 0.

    With `allow_faults`, a row that cannot be read is empty, and its block has the cause.
    With `ends`, the files of `parallel` may differ in length. It gets where each ends.
    """
    if not is_divisible(corpus, str(files.get("data"))):
        if part.index:
            return
        part = WHOLE_FILE
    faults = Faults(allow_faults)
    with printable_errors():
        blocks = _format(corpus).read(ReadRequest(files, langs, faults, part, ends))
        if corpus.fields:
            blocks = typed(blocks, corpus, files, faults, lambda: lines_before(corpus, files, part))
        yield from (faults.applied(x, files, langs) for x in blocks) if allow_faults else blocks


def lines_before(corpus: Corpus, files: Mapping[str, Path], part: FilePart) -> int:
    """What to add to the lines of a part that has rows. This may read all the parts before it."""
    if not part.index or not is_divisible(corpus, str(files.get("data"))):
        return 0
    return _format(corpus).lines_before(next(iter(files.values())), part)


def has_statistics(corpus: Corpus) -> bool:
    return _format(corpus).has_statistics


def statistics(corpus: Corpus, sources: Sequence[Mapping[str, Path]]) -> dict[str, int]:
    """What a corpus's own files say about it, for the manifest."""
    return _format(corpus).statistics(sources)


def _format(corpus: Corpus) -> Format:
    """The config knows a corpus by its keys and traits alone, but its model is always a format."""
    assert isinstance(corpus, Format)
    return corpus
