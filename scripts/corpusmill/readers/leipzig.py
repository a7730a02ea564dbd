"""`format: leipzig`: the Leipzig Corpora Collection's numbered sentences, and its word lists."""

import tarfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import BinaryIO, cast

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.config.corpora import Leipzig
from corpusmill.readers.base import Block
from corpusmill.readers.blocks import stripped, without_blank_end
from corpusmill.readers.locating import SENTENCES, WORDS
from corpusmill.readers.streams import is_litter, opened
from corpusmill.readers.text import file_lines, split_lines
from loaders.errors import InputError

_LAST_SIGN = 100  # word numbers up to this one are punctuation and other signs


def read(corpus: Leipzig, files: Mapping[str, Path], langs: Sequence[str]) -> Iterator[Block]:
    path = files["data"]
    if _is_archive(path):
        blocks = _member_lines(path, SENTENCES, corpus.encoding)
    else:
        blocks = file_lines(path, corpus.encoding)
    for block in without_blank_end(map(stripped, blocks)):
        _expect(block, r"^(\d+(\t|$)|$)", path, "a number, a tab and a sentence")
        texts = pc.ascii_ltrim(block.texts[0], "0123456789")
        yield stripped(Block(block.lines, (texts,) * len(langs)))


def count_words(corpus: Leipzig, sources: Sequence[Mapping[str, Path]]) -> dict[str, int]:
    """Distinct and running words by the word lists; nothing, unless each corpus has its list."""
    distinct, running = pa.array([], pa.large_string()), 0
    for files in sources:
        path = files.get("words", files["data"])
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


def _expect(block: Block, pattern: str, path: Path, shape: str) -> None:
    wrong = pc.indices_nonzero(pc.invert(pc.match_substring_regex(block.texts[0], pattern)))
    if len(wrong):
        raise InputError(
            f"{path}, line {block.lines[wrong[0].as_py()]}: expected {shape}, as in a Leipzig "
            "corpus. Mend the line, or use `format: lines` for plain sentences."
        )


def _is_archive(path: Path) -> bool:
    """By its bytes, since a file that has moved may have another name."""
    with opened(path) as stream:
        return stream.read(265)[257:] in (b"ustar\x0000", b"ustar  \x00")


def _member_lines(path: Path, ending: str, encoding: str) -> Iterator[Block]:
    found = 0
    try:
        with opened(path) as stream:
            with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as archive:
                for member in archive:
                    name = PurePosixPath(member.name).name
                    if member.isfile() and name.endswith(ending) and not is_litter(name):
                        found += 1
                        if found == 1:
                            lines = cast(BinaryIO, archive.extractfile(member))
                            yield from split_lines(lines, f"{name} in {path}", encoding)
            while stream.read(1 << 16):  # the checksum is at the very end
                pass
    except tarfile.TarError as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Fetch it again.") from None
    if found > 1 or (not found and ending == SENTENCES):
        raise InputError(
            f"{path} holds {found} files named *{ending}, and a Leipzig archive holds one. "
            "Unpack it and name the folder."
        )
