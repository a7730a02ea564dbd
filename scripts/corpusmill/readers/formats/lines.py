"""`format: lines`: a row for each line."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from corpusmill.readers import paths
from corpusmill.readers.base import Block, FilePart, Located
from corpusmill.readers.blocks import stripped, without_blank_end
from corpusmill.readers.format import OneLanguage, ReadRequest
from corpusmill.readers.line_parts import LinePart, can_cut_lines
from corpusmill.readers.locating import Places, with_field_files
from corpusmill.readers.side_files import SUFFIX_PLACES, side_file_names, with_side_files
from corpusmill.readers.streams import bare


class Lines(OneLanguage):
    format: Literal["lines"]
    field_places = SUFFIX_PLACES
    parses_markup = False
    takes_any_line = True

    def read(self, request: ReadRequest) -> Iterator[Block]:
        lines = LinePart(request.path, self.encoding, request.part).read(
            lambda blocks: without_blank_end(map(stripped, blocks)), request.faults
        )
        blocks = (Block(block.lines, block.texts * len(request.langs)) for block in lines)
        return with_side_files(blocks, self, request.files, request.path, request.faults)

    def locate(self, split: str, langs: Sequence[str], places: Places) -> Iterator[Located]:
        for place in self.splits[split]:
            texts = places.files(place)
            of_fields = {  # a glob may take in the fields' files too
                name
                for field in self.fields.values()
                for text in texts
                for name in paths.side_names(text, field.suffix)
                if name != bare(text)
            }
            for path in (path for path in texts if bare(path) not in of_fields):
                yield with_field_files(self.fields, Located({"data": Path(path)}), ["data"], places)

    def named_files(self) -> Iterator[list[str]]:
        yield from super().named_files()
        for places in self.splits.values():
            for path in (place for place in places if isinstance(place, str)):
                yield from (side_file_names([path], field.suffix) for field in self.fields.values())

    @property
    def is_divisible(self) -> bool:
        return not self.fields and can_cut_lines(self.encoding)

    def lines_before(self, path: Path, part: FilePart) -> int:
        return LinePart(path, self.encoding, part).lines_before()
