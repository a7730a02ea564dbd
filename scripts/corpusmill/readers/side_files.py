"""The fields of `parallel` and `lines`: each has a file of its own, with a line for each row."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import pyarrow as pa

from corpusmill.config.corpora import BaseCorpus
from corpusmill.readers import paths
from corpusmill.readers.base import Block, side_role
from corpusmill.readers.faults import Faults
from corpusmill.readers.fields import null_if_empty
from corpusmill.readers.line_reader import LineReader
from corpusmill.shards.file_ends import FileEnd
from loaders.errors import InputError

SUFFIX_PLACES = "the suffix of a file with a line for each row"


def side_file_names(texts: Iterable[str], suffix: str) -> list[str]:
    """Return the names that a field's file may have beside some files of text, shortest first."""
    return [name for path in texts for name in reversed(paths.side_names(path, suffix))]


def with_side_files(
    blocks: Iterable[Block],
    corpus: BaseCorpus,
    files: Mapping[str, Path],
    text: Path,
    faults: Faults,
) -> Iterator[Block]:
    """Add each field to the texts of blocks that hold every line of `text`, from the first."""
    if not corpus.fields:
        yield from blocks
        return
    readers = {
        name: LineReader(files[side_role(name)], corpus.encoding, faults) for name in corpus.fields
    }
    rows = 0

    def refusal(name: str, field_end: FileEnd) -> InputError:
        return InputError(
            f"The field {name!r} needs a line for each row: {field_end}, but "
            f"{LineReader(text, corpus.encoding, faults).end()}. Look for a missing or an extra "
            "line. A blank line stands for a missing value."
        )

    def take(name: str, count: int) -> pa.Array:
        parts, reader = [], readers[name]
        while count:
            if not reader.ready():
                raise refusal(name, reader.end())
            parts.append(reader.take(min(count, reader.ready())).texts[0])
            count -= len(parts[-1])
        return null_if_empty(pa.concat_arrays(parts))

    for block in blocks:
        rows += len(block.lines)
        yield Block(block.lines, (*block.texts, *(take(x, len(block.lines)) for x in readers)))
    for name, reader in readers.items():
        if (end := reader.end()).filled > rows:
            raise refusal(name, end)
