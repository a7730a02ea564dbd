"""What a format does: find a split's files, and read their rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import AfterValidator

from corpusmill.config.corpora import BaseCorpus, ByName
from corpusmill.config.locations import Locations
from corpusmill.models import Name, filled
from corpusmill.readers.base import WHOLE_FILE, Block, FilePart, Located
from corpusmill.readers.faults import Faults
from corpusmill.readers.locating import Places, local_names
from corpusmill.shards.file_ends import FileEnd


@dataclass(frozen=True)
class ReadRequest:
    """What to read of one `Located`."""

    files: Mapping[str, Path]  # by role
    langs: Sequence[str]
    faults: Faults
    part: FilePart = WHOLE_FILE  # only a format that `is_divisible` is asked for another
    ends: dict[str, FileEnd] | None = None  # only for a format that `can_pad_sides`

    @property
    def path(self) -> Path:
        return self.files["data"]


class Format(BaseCorpus):
    """A corpus that can be read. Most formats need only their keys and `read`."""

    if not TYPE_CHECKING:  # a subclass may name its files in another way, as by language
        splits: ByName[Locations]

    takes_folders: ClassVar[bool] = False
    has_statistics: ClassVar[bool] = False

    def read(self, request: ReadRequest) -> Iterator[Block]:
        """Yield every row, with a text for each of the languages and then for each field."""
        raise NotImplementedError

    def locate(self, split: str, langs: Sequence[str], places: Places) -> Iterator[Located]:
        """Yield the split's files in the order of their rows."""
        for place in self.splits[split]:
            for path in places.files(place, folders=self.takes_folders):
                yield Located({"data": Path(path)})

    def named_files(self) -> Iterator[list[str]]:
        """Yield the paths, globs and folders of the config, each with its other possible names."""
        for places in self.splits.values():
            yield from local_names(places)

    @property
    def is_divisible(self) -> bool:
        """Whether several jobs can share the reading of an uncompressed file."""
        return False

    def lines_before(self, path: Path, part: FilePart) -> int:
        """Return what to add to the lines of a later part of a divisible file."""
        raise NotImplementedError

    def statistics(self, sources: Sequence[Mapping[str, Path]]) -> dict[str, int]:
        """Return what the corpus's own files say about it, for the manifest."""
        return {}


class OneLanguage(Format):
    lang: Name

    @property
    def languages(self) -> tuple[str, ...]:
        return (self.lang,)


def _distinct(langs: tuple[str, ...]) -> tuple[str, ...]:
    for lang in langs:
        if langs.count(lang) > 1:
            raise ValueError(f"{lang} is listed twice")
    return langs


class SeveralLanguages(Format):
    langs: Annotated[tuple[Name, ...], AfterValidator(filled), AfterValidator(_distinct)]

    @property
    def languages(self) -> tuple[str, ...]:
        return self.langs
