"""`format: wmt`: WMT's and IWSLT's files. A row's line is its number among the segments."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from corpusmill.config.corpora import ByName
from corpusmill.config.locations import Download, FileOrSides
from corpusmill.models import Some, Text
from corpusmill.readers import wmt_sides, wmt_xml
from corpusmill.readers.base import Block, Located
from corpusmill.readers.blocks import gathered
from corpusmill.readers.format import ReadRequest, SeveralLanguages
from corpusmill.readers.locating import (
    Places,
    by_language,
    by_prefix,
    files_by_language,
    local_names,
)
from corpusmill.readers.streams import bare
from loaders.errors import InputError


class Wmt(SeveralLanguages):
    format: Literal["wmt"]
    splits: ByName[Some[FileOrSides]]
    reference: Text | None = None
    numbered_by = "segment"
    has_file_per_language = True
    can_skip_rows = False

    def read(self, request: ReadRequest) -> Iterator[Block]:
        if "data" in request.files:
            rows = wmt_xml.rows(request.path, self.encoding, self.reference, request.langs)
        else:
            rows = _aligned(self, [request.files[lang] for lang in request.langs])
        return gathered(enumerate(([text.encode() for text in row] for row in rows), 1))

    def locate(self, split: str, langs: Sequence[str], places: Places) -> Iterator[Located]:
        for entry in self.splits[split]:
            if isinstance(entry, dict):
                yield from by_language(entry, split, langs, places)
                continue
            is_one_file = isinstance(entry, Download) and not entry.member
            for tree, name in places.names(entry):
                if is_one_file or _is_xml(name):
                    yield from (Located({"data": Path(path)}) for path in places.found(tree, name))
                else:
                    yield from by_prefix(tree, name, langs, places)

    def named_files(self) -> Iterator[list[str]]:
        for entry in (entry for entries in self.splits.values() for entry in entries):
            if isinstance(entry, str) and _is_xml(entry):
                yield [entry]
            else:
                for side in files_by_language(entry, self.langs).values():
                    yield from local_names(side)


def _is_xml(name: str) -> bool:
    return bare(name).lower().endswith(".xml")


def _aligned(corpus: Wmt, paths: Sequence[Path]) -> Iterator[list[str]]:
    sides = (wmt_sides.segments(path, corpus.encoding, corpus.reference) for path in paths)
    for row in zip_longest(*sides):
        if len({segment and segment.name for segment in row}) > 1:
            places = (
                f"{path} has {side.name or 'more text'} on line {side.line}"
                if side
                else f"{path} ends"
                for path, side in zip(paths, row, strict=True)
            )
            raise InputError(
                f"The sides do not have the same segments: {', where '.join(places)}. Name the "
                "source and the reference of one test set and direction."
            )
        yield [segment.text for segment in row]
