"""`format: wmt`: WMT's and IWSLT's files. A row's line is its number among the segments."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

from corpusmill.config.corpora import Wmt
from corpusmill.readers import wmt_sides, wmt_xml
from corpusmill.readers.base import Block
from corpusmill.readers.blocks import gathered
from corpusmill.readers.faults import Faults
from loaders.errors import InputError


def read(
    corpus: Wmt, files: Mapping[str, Path], langs: Sequence[str], faults: Faults
) -> Iterator[Block]:
    if "data" in files:
        rows = wmt_xml.rows(corpus, files["data"], langs)
    else:
        rows = _aligned(corpus, [files[lang] for lang in langs])
    return gathered(enumerate(([text.encode() for text in row] for row in rows), 1))


def _aligned(corpus: Wmt, paths: Sequence[Path]) -> Iterator[list[str]]:
    for row in zip_longest(*(wmt_sides.segments(corpus, path) for path in paths)):
        if len({segment and segment.name for segment in row}) > 1:
            places = (
                f"{path} has {own.name or 'more text'} on line {own.line}"
                if own
                else f"{path} ends"
                for path, own in zip(paths, row, strict=True)
            )
            raise InputError(
                f"The sides do not have the same segments: {', where '.join(places)}. Name the "
                "source and the reference of one test set and direction."
            )
        yield [segment.text for segment in row]
