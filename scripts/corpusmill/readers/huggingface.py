"""`format: huggingface`: jobs read the Parquet file that `hub` made of the split."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.config.corpora import HuggingFace
from corpusmill.readers import parquet
from corpusmill.readers.base import WHOLE_FILE, Block, FilePart
from corpusmill.readers.faults import Faults
from corpusmill.readers.labels import names_by_place
from corpusmill.readers.parquet import lines_before

__all__ = ["lines_before", "read"]


def read(
    corpus: HuggingFace,
    files: Mapping[str, Path],
    langs: Sequence[str],
    faults: Faults,
    part: FilePart = WHOLE_FILE,
) -> Iterator[Block]:
    """A `ClassLabel` as a text field gives its names. The library's -1, for none, gives null."""
    known = names_by_place(files)
    fields = (known.get(str(x.place)) if x.type == "text" else None for x in corpus.fields.values())
    names = [*[None] * len(langs), *fields]
    for block in parquet.read(corpus, files, langs, faults, part):
        both = zip(block.texts, names, strict=True)
        yield Block(block.lines, tuple(_named(x, own) if own else x for x, own in both))


def _named(digits: pa.Array, names: list[str]) -> pa.Array:
    known = pa.array(map(str, range(len(names))), pa.large_string())
    return pa.array(names, pa.large_string()).take(pc.index_in(digits, known))
