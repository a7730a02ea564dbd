"""`format: leipzig`: the Leipzig Corpora Collection's numbered sentences, and its word lists."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.readers import paths
from corpusmill.readers.archives import tar_members
from corpusmill.readers.base import Block, Located
from corpusmill.readers.blocks import stripped, without_blank_end
from corpusmill.readers.faults import STRICT, Cause, Faults, RowError
from corpusmill.readers.format import OneLanguage, ReadRequest
from corpusmill.readers.locating import Places
from corpusmill.readers.paths import Tree
from corpusmill.readers.streams import bare, is_litter, is_tar, naming_damage, opened
from corpusmill.readers.text import file_lines, split_lines
from loaders.errors import InputError

SENTENCES = "-sentences.txt"
WORDS = "-words.txt"
_LAST_SIGN = 100  # word numbers up to this one are punctuation and other signs


class Leipzig(OneLanguage):
    format: Literal["leipzig"]
    has_statistics = True

    def read(self, request: ReadRequest) -> Iterator[Block]:
        path, faults = request.path, request.faults
        if _is_archive(path):
            blocks = _member_lines(path, SENTENCES, self.encoding, faults)
        else:
            blocks = file_lines(path, self.encoding, faults=faults)
        for block in without_blank_end(map(stripped, blocks)):
            _expect(block, r"^(\d+(\t|$)|$)", path, "a number, a tab and a sentence", faults)
            texts = pc.ascii_ltrim(block.texts[0], "0123456789")
            yield stripped(Block(block.lines, (texts,) * len(request.langs)))

    def locate(self, split: str, langs: Sequence[str], places: Places) -> Iterator[Located]:
        for place in self.splits[split]:
            for tree, name in places.names(place):
                yield from _located(tree, name)

    def statistics(self, sources: Sequence[Mapping[str, Path]]) -> dict[str, int]:
        return _count_words(sources, self.encoding)


def _count_words(sources: Sequence[Mapping[str, Path]], encoding: str) -> dict[str, int]:
    """Distinct and running words by the word lists; nothing, unless each corpus has its list."""
    distinct, running = pa.array([], pa.large_string()), 0
    for files in sources:
        path = files.get("words", files["data"])
        blocks: Iterator[Block]
        if "words" in files:
            blocks = file_lines(path, encoding)
        elif _is_archive(path):
            blocks = _member_lines(path, WORDS, encoding)
        else:
            return {}
        words = []
        for block in map(stripped, blocks):
            # Some lists have the word in lower case as a third column.
            row = r"(?P<id>\d{1,18})\t(?P<word>[^\t]*)\t(?:[^\t]*\t)?(?P<count>\d{1,18})"
            _expect(block, f"^({row})?$", path, "a word's number, the word and its count")
            number, word, count = pc.extract_regex(block.texts[0], row).drop_null().flatten()
            counted = count.filter(pc.greater(number.cast(pa.int64()), _LAST_SIGN))
            running += pc.sum(counted.cast(pa.int64()), min_count=0).as_py()
            words.append(word)
        if not words:
            return {}
        distinct = pa.chunked_array([distinct, *words]).unique()
    return {"distinct_words": len(distinct), "running_words": running}


def _expect(block: Block, pattern: str, path: Path, shape: str, faults: Faults = STRICT) -> None:
    wrong = pc.indices_nonzero(pc.invert(pc.match_substring_regex(block.texts[0], pattern)))
    for line in block.lines[np.asarray(wrong)].tolist():
        message = (
            f"{path}, line {line}: expected {shape}, as in a Leipzig corpus. Mend the line, or use "
            "`format: lines` for plain sentences."
        )
        faults.report(path, line, RowError(message, Cause.NUMBER))


def _is_archive(path: Path) -> bool:
    """By its bytes, since a file that has moved may have another name."""
    with opened(path) as stream:
        return stream.read(265)[257:] in (b"ustar\x0000", b"ustar  \x00")


def _member_lines(
    path: Path, ending: str, encoding: str, faults: Faults = STRICT
) -> Iterator[Block]:
    found = 0
    for member, _, content in tar_members(path, opened):
        name = PurePosixPath(member).name
        if content and name.endswith(ending) and not is_litter(name):
            found += 1
            if found == 1:
                with naming_damage(path):
                    yield from split_lines(content, path / member, encoding, faults=faults)
    if found > 1 or (not found and ending == SENTENCES):
        raise InputError(
            f"{path} holds {found} files named *{ending}, and a Leipzig archive holds one. "
            "Name the corpus with `member`."
        )


def _located(tree: Tree, name: str) -> Iterator[Located]:
    found = tree.matches(name)
    corpora = [x for path in found for x in _corpora_at(tree, path, named=len(found) == 1)]
    if not corpora:
        raise InputError(
            f"{found[0]} holds no Leipzig corpus: expected a file named *{SENTENCES}, "
            "folders that have one, or their .tar.gz."
        )
    # An archive that was unpacked where it lies is the same corpus twice.
    unpacked = {str(Path(path).parent) for path in corpora if not is_tar(path)}
    unpacked |= {bare(path).removesuffix(SENTENCES) for path in corpora if not is_tar(path)}
    corpora = [path for path in corpora if not (is_tar(path) and bare(path)[:-4] in unpacked)]
    # By the corpus's name, which is the same packed and unpacked.
    for path in sorted(paths.ordered(corpora), key=_corpus_name):
        words = paths.ordered(tree.spellings(bare(path).removesuffix(SENTENCES) + WORDS))
        yield Located({"data": Path(path)} | ({"words": Path(words[0])} if words else {}))


def _corpora_at(tree: Tree, path: str, *, named: bool) -> list[str]:
    if not tree.is_folder(path) and named:
        return [path]
    files = tree.below(path) if tree.is_folder(path) else [path]
    return [file for file in files if bare(file).endswith(SENTENCES) or is_tar(file)]


def _corpus_name(path: str) -> str:
    return Path(bare(path)).name.removesuffix(SENTENCES).removesuffix(".tar")
