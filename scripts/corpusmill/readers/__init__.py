"""Raw files in, blocks of rows out. Each format's reader is the module of that name.

A reader is imported on first use, so that a task's key holds the code of its own format alone.
"""

import re
from collections.abc import Generator, Mapping, Sequence
from importlib import import_module
from pathlib import Path

from corpusmill.config.corpora import Corpus
from corpusmill.errors import printable_errors
from corpusmill.readers.alignment import FileEnd
from corpusmill.readers.base import WHOLE_FILE, Block, FilePart, Located, side_role
from corpusmill.readers.faults import Faults
from corpusmill.readers.fields import typed
from corpusmill.readers.locating import locate, named_files
from corpusmill.readers.side_files import with_side_files
from corpusmill.readers.streams import compression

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

# Byte 0x0A is a line feed wherever it stands in these, and no state lasts from line to line.
_DIVISIBLE_ENCODINGS = re.compile(
    r"utf-8|ascii|iso8859-\d+|cp(125\d|437|85\d|866|874|932|949|950)|koi8-.|mac-.+"
    r"|gbk|gb2312|big5|shift_jis"
)


def is_divisible(corpus: Corpus, path: str) -> bool:
    """Whether several jobs can share the reading of a file of this name."""
    if compression(path) or (corpus.format == "lines" and corpus.fields):
        return False
    # A part could not tell the number of its first record, nor whether it starts within quotes.
    if getattr(corpus, "records", None) or getattr(corpus, "quoted", None):
        return False
    if corpus.format in ("lines", "tsv", "jsonl"):
        return _DIVISIBLE_ENCODINGS.fullmatch(corpus.encoding) is not None
    return corpus.format in ("parquet", "huggingface")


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
    with printable_errors():
        yield from _read(corpus, files, langs, part, Faults(allow_faults), ends)


def _read(
    corpus: Corpus,
    files: Mapping[str, Path],
    langs: Sequence[str],
    part: FilePart,
    faults: Faults,
    ends: dict[str, FileEnd] | None,
) -> Generator[Block, None, None]:
    reader = import_module(f"{__name__}.{corpus.format}")
    if ends is not None:
        blocks = reader.read_padded(files, corpus.encoding, langs, faults, ends)
    elif part.count > 1 and is_divisible(corpus, str(files.get("data"))):
        blocks = reader.read(corpus, files, langs, faults, part)
    else:
        blocks = () if part.index else reader.read(corpus, files, langs, faults)
    if corpus.fields and corpus.format in ("lines", "parallel") and not part.index:
        text = files.get("data") or files[langs[0]]
        blocks = with_side_files(blocks, corpus, files, text, faults)
    if corpus.fields:
        blocks = typed(blocks, corpus, files, faults, lambda: lines_before(corpus, files, part))
    yield from (faults.applied(x, files, langs) for x in blocks) if faults.are_allowed else blocks


def lines_before(corpus: Corpus, files: Mapping[str, Path], part: FilePart) -> int:
    """What to add to the lines of a part that has rows. This may read all the parts before it."""
    if not part.index or not is_divisible(corpus, str(files.get("data"))):
        return 0
    return int(import_module(f"{__name__}.{corpus.format}").lines_before(corpus, files, part))


def has_statistics(corpus: Corpus) -> bool:
    return corpus.format == "leipzig"


def statistics(corpus: Corpus, sources: Sequence[Mapping[str, Path]]) -> dict[str, int]:
    """What a corpus's own files say about it, for the manifest."""
    if corpus.format != "leipzig":
        return {}
    from corpusmill.readers.leipzig import count_words

    return count_words(corpus, sources)
