"""What the formats of ids share. A row is its ids in digits, which rules compare like text."""

import glob
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from pydantic import BeforeValidator, StrictBool

from corpusmill.config.corpora import ByName
from corpusmill.config.locations import path_or_address
from corpusmill.models import Some
from corpusmill.readers import limits
from corpusmill.readers.base import Block, FilePart, Located
from corpusmill.readers.format import Format, ReadRequest
from corpusmill.readers.indexed_ids import IdIndex
from corpusmill.readers.locating import Places
from corpusmill.readers.paths import Tree
from corpusmill.shards.spelt_ids import spelt
from loaders.errors import InputError
from loaders.format.columns import Array, Ragged

IDS, INDEX = ".bin", ".idx"

_ID_BYTES = 8  # at most, in digits and with its space


def _prefix(value: object) -> str:
    if isinstance(value, dict):
        raise ValueError(
            "ids are read where they lie. Fetch or unpack them, and write the path that stands "
            "before .bin and .idx"
        )
    return path_or_address(value)


class IdRows(Format):
    """The role of a language's .bin is that language, and its index has the role LANG.idx."""

    splits: ByName[Some[Annotated[str, BeforeValidator(_prefix)]]]
    has_eos: StrictBool = True

    has_ids = True
    can_skip_rows = False
    has_documents: ClassVar[bool] = False  # its index is Megatron's

    def endings(self, lang: str) -> list[str]:
        """Return what may stand between a split's prefix and the .bin of this language."""
        return [""]

    def locate(self, split: str, langs: Sequence[str], places: Places) -> Iterator[Located]:
        for name in self.splits[split]:
            tree, prefix = places.name_in_tree(_without_suffix(name))
            for start, number in self._starts(tree, prefix, langs):
                files = {}
                for lang in langs:
                    for role, suffix in ((lang, IDS), (lang + INDEX, INDEX)):
                        files[role] = Path(start + self.endings(lang)[number] + suffix)
                        if not tree.is_file(str(files[role])):
                            raise _missing(str(files[role]))
                yield Located(files)

    def _starts(self, tree: Tree, prefix: str, langs: Sequence[str]) -> list[tuple[str, int]]:
        """Return the prefixes of the first of the `endings` that any file has, with its number."""
        literal = tree.absolute(prefix)
        for number, endings in enumerate(zip(*map(self.endings, langs), strict=True)):
            # A prefix that any one file has is wanted of them all, so none goes missing unseen.
            tails = [ending + suffix for ending in endings for suffix in (IDS, INDEX)]
            if any(tree.is_file(literal + tail) for tail in tails):
                return [(literal, number)]
            found = {
                path.removesuffix(tail)
                for tail in (tails if glob.has_magic(prefix) else ())
                for path in tree.globbed(prefix + tail)
            }
            if found:
                return [(start, number) for start in sorted(found)]
        raise _missing(literal + self.endings(langs[0])[0] + IDS)

    def named_files(self) -> Iterator[list[str]]:
        for name in (name for names in self.splits.values() for name in names):
            for lang in self.languages:
                starts = [_without_suffix(name) + ending for ending in self.endings(lang)]
                yield from ([start + suffix for start in starts] for suffix in (IDS, INDEX))

    @property
    def is_divisible(self) -> bool:
        return True

    def lines_before(self, path: Path, part: FilePart) -> int:
        return self._index(path.with_suffix(INDEX)).rows_of(part).start

    def read(self, request: ReadRequest) -> Iterator[Block]:
        files, langs = request.files, request.langs
        # The first of the files is cut into parts, whichever languages are wanted.
        first = self._index(next(iter(files.values())).with_suffix(INDEX))
        indexes = [self._index(files[lang + INDEX]) for lang in langs]
        for index in indexes:
            if len(index) != len(first):
                raise InputError(
                    f"{first.path} has {len(first):,} rows, but {index.path} has {len(index):,}. "
                    "Name the two sides that one run of fairseq-preprocess wrote."
                )
        ids = [index.ids_in(files[lang]) for index, lang in zip(indexes, langs, strict=True)]
        if not (rows := first.rows_of(request.part)):
            return
        offsets = [index.offsets(rows) for index in indexes]
        for index, of_side in zip(indexes, offsets, strict=True):
            if (lengths := np.diff(of_side)).max() > limits.MAX_ROW_BYTES // _ID_BYTES:
                where = f"{index.path}, {self.unit} {rows[int(lengths.argmax())] + 1}"
                raise limits.too_large(where, "Write the ids again in shorter documents.")
        for start, stop in pairwise(_block_edges(offsets)):
            edges = [of_side[start : stop + 1] for of_side in offsets]
            texts = (
                spelt(Ragged(values[at[0] : at[-1]], at - at[0]))
                for values, at in zip(ids, edges, strict=True)
            )
            yield Block(np.arange(start, stop) + 1, tuple(texts))

    def _index(self, path: Path) -> IdIndex:
        return IdIndex.open(path, has_documents=self.has_documents)


def _block_edges(offsets: Sequence[Array]) -> list[int]:
    """Return the rows at which blocks start, and the end. Each row counts for one id more."""
    ends = sum(of_side - of_side[0] for of_side in offsets) + np.arange(len(offsets[0]))
    cuts = ends.searchsorted(np.arange(0, ends[-1], max(limits.BLOCK_BYTES // _ID_BYTES, 1)))
    return sorted({*cuts.tolist(), len(ends) - 1})


def _without_suffix(name: str) -> str:
    return name[: -len(IDS)] if name.endswith((IDS, INDEX)) else name


def _missing(path: str) -> InputError:
    return InputError(
        f"There is no {path}. A split is the path that stands before .bin and .idx, which must "
        "not be compressed; a relative one starts at the config file's folder."
    )
