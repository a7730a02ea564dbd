"""`format: leipzig`: the Leipzig Corpora Collection's numbered sentences, and its word lists."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.config.corpora import Leipzig
from corpusmill.readers.archives import tar_members
from corpusmill.readers.base import Block
from corpusmill.readers.blocks import stripped, without_blank_end
from corpusmill.readers.faults import STRICT, Cause, Faults, RowError
from corpusmill.readers.locating import SENTENCES, WORDS
from corpusmill.readers.streams import is_litter, naming_damage, opened
from corpusmill.readers.text import file_lines, split_lines
from loaders.errors import InputError

_LAST_SIGN = 100  # word numbers up to this one are punctuation and other signs


def read(
    corpus: Leipzig, files: Mapping[str, Path], langs: Sequence[str], faults: Faults
) -> Iterator[Block]:
    path = files["data"]
    if _is_archive(path):
        blocks = _member_lines(path, SENTENCES, corpus.encoding, faults)
    else:
        blocks = file_lines(path, corpus.encoding, faults=faults)
    for block in without_blank_end(map(stripped, blocks)):
        _expect(block, r"^(\d+(\t|$)|$)", path, "a number, a tab and a sentence", faults)
        texts = pc.ascii_ltrim(block.texts[0], "0123456789")
        yield stripped(Block(block.lines, (texts,) * len(langs)))


def count_words(corpus: Leipzig, sources: Sequence[Mapping[str, Path]]) -> dict[str, int]:
    """Distinct and running words by the word lists; nothing, unless each corpus has its list."""
    distinct, running = pa.array([], pa.large_string()), 0
    for files in sources:
        path = files.get("words", files["data"])
        blocks: Iterator[Block]
        if "words" in files:
            blocks = file_lines(path, corpus.encoding)
        elif _is_archive(path):
            blocks = _member_lines(path, WORDS, corpus.encoding)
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
