"""`format: parallel`: a file for each language, aligned by line."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from corpusmill.config.corpora import ByName
from corpusmill.config.locations import PrefixOrSides
from corpusmill.models import Some
from corpusmill.readers.base import Block, Located
from corpusmill.readers.blocks import without_blank_end
from corpusmill.readers.format import ReadRequest, SeveralLanguages
from corpusmill.readers.line_reader import LineReader
from corpusmill.readers.locating import (
    Places,
    by_language,
    by_prefix,
    files_by_language,
    local_names,
    with_field_files,
)
from corpusmill.readers.side_files import SUFFIX_PLACES, side_file_names, with_side_files
from corpusmill.readers.text import strings
from corpusmill.shards.file_ends import FileEnd, check_aligned


class Parallel(SeveralLanguages):
    format: Literal["parallel"]
    splits: ByName[Some[PrefixOrSides]]
    field_places = SUFFIX_PLACES
    has_file_per_language = True
    can_pad_sides = True
    parses_markup = False

    @model_validator(mode="after")
    def _files_are_of_its_languages(self) -> Self:
        for split, entries in self.splits.items():
            for lang in (lang for sides in entries if isinstance(sides, dict) for lang in sides):
                if lang not in (*self.langs, *self._suffixes):
                    raise ValueError(
                        f"splits.{split} names {lang}, but `langs` is {', '.join(self.langs)}"
                    )
        return self

    @property
    def _suffixes(self) -> list[str]:
        return [field.suffix for field in self.fields.values()]

    def read(self, request: ReadRequest) -> Iterator[Block]:
        files, faults = request.files, request.faults
        sides = {lang: LineReader(files[lang], self.encoding, faults) for lang in request.langs}
        blocks = (
            _aligned([*sides.values()]) if request.ends is None else _padded(sides, request.ends)
        )
        first = files[request.langs[0]]
        return with_side_files(without_blank_end(blocks), self, files, first, faults)

    def locate(self, split: str, langs: Sequence[str], places: Places) -> Iterator[Located]:
        for entry in self.splits[split]:
            if isinstance(entry, dict):
                roles = [*langs, *(suffix for suffix in self._suffixes if suffix in entry)]
                found = by_language(entry, split, roles, places)
            else:
                prefixes = places.names(entry)
                found = (x for tree, name in prefixes for x in by_prefix(tree, name, langs, places))
            yield from (with_field_files(self.fields, located, langs, places) for located in found)

    def named_files(self) -> Iterator[list[str]]:
        for entry in (entry for entries in self.splits.values() for entry in entries):
            sides = files_by_language(entry, self.langs)
            places = [place for side in sides.values() for place in side]
            yield from local_names(places)
            if texts := [place for place in places if isinstance(place, str)]:
                unnamed = (suffix for suffix in self._suffixes if suffix not in sides)
                yield from (side_file_names(texts, suffix) for suffix in unnamed)


def _padded(by_lang: Mapping[str, LineReader], ends: dict[str, FileEnd]) -> Iterator[Block]:
    """A side that has ended goes on with blank lines. `ends` gets each, for `check_aligned`."""
    sides = list(by_lang.values())
    line = 1
    while ready := [side.ready() for side in sides if side.ready()]:
        rows = min(ready)
        blank = strings(b"", np.zeros(rows + 1, np.int64))
        texts = (side.take(rows).texts[0] if side.ready() else blank for side in sides)
        yield Block(np.arange(line, line + rows), tuple(texts))
        line += rows
    ends.update({lang: side.end() for lang, side in by_lang.items()})


def _aligned(sides: list[LineReader]) -> Iterator[Block]:
    while rows := min(side.ready() for side in sides):
        taken = [side.take(rows) for side in sides]
        # Checked before the last rows leave, for a caller who stops at `max_rows`.
        if not all(side.ready() for side in sides):
            check_aligned([side.end() for side in sides])
        yield Block(taken[0].lines, tuple(block.texts[0] for block in taken))
    check_aligned([side.end() for side in sides])
