"""The word cache: rows are cut into words, and each distinct word is tokenized once."""

from array import array
from collections.abc import Callable, Iterable
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import slices, string, to_ragged
from corpusmill.tokenizers.fast.cutting import Scratch, gather_with_scores
from corpusmill.tokenizers.fast.model import cut, make_tables
from corpusmill.tokenizers.fast.pipeline import STRETCH, UNSEEN, Pipeline
from corpusmill.tokenizers.fast.ragged import joined_rows, replaced_rows
from corpusmill.tokenizers.fast.respelling import Respeller
from corpusmill.tokenizers.fast.table import (
    CHARACTERS,
    GrowingRows,
    PaddedText,
    WordTable,
    gather,
    sizes,
    with_room,
)
from loaders.format.columns import Array, Ragged

_BYTES_PER_CALL = 2**20
# The cache starts afresh at either limit. The frequent words are soon back.
_MAX_WORDS, _MAX_BYTES = 1_800_000, 80 * 2**20


class WordCache:
    def __init__(self, pipeline: Pipeline, plain: Callable[[pa.Array], Ragged]) -> None:
        self._pipeline, self._plain = pipeline, plain
        vocabulary = pipeline.vocabulary()
        self._tables = vocabulary and make_tables(vocabulary)
        self._kinds = np.full(CHARACTERS, UNSEEN, np.uint8)
        self._respeller = None if pipeline.prefix is None else Respeller(pipeline, pipeline.prefix)
        self._probe(range(128))
        self._clear()

    def _probe(self, characters: Iterable[int]) -> None:
        for code in characters:
            self._kinds[code] = self._pipeline.kind(chr(code))
            if self._respeller:
                self._respeller.learn(chr(code))

    def _clear(self) -> None:
        self._table, self._ids = WordTable(first_apart=True), GrowingRows(np.uint32)
        # For SentencePiece's unigram, which may have to cut a word anew:
        self._normalized, self._margins = GrowingRows(np.uint8), np.empty(0, np.float32)

    def __call__(self, texts: pa.Array) -> Ragged:
        return joined_rows([self._encode(part) for part in slices(texts, _BYTES_PER_CALL)])

    def _encode(self, texts: pa.Array) -> Ragged:
        codes, first_words = self._codes(texts)
        for words in slices(self._table.texts(self._ids.count), _BYTES_PER_CALL // 4):
            is_first = self._table.is_first[self._ids.count :][: len(words)]
            self._ids.extend(self._ids_of(words, is_first))
        ids = self._gather(codes, first_words)
        held = self._table.words.size + 4 * self._ids.size + self._normalized.size
        if len(self._table) > _MAX_WORDS or held > _MAX_BYTES:
            self._clear()
        return ids

    def _codes(self, texts: pa.Array) -> tuple[Array, Array]:
        block = PaddedText(texts)
        self._probe(block.unseen(self._kinds))
        bounds, first_words = block.cut(self._kinds)
        return self._table.codes(block, bounds), first_words

    def _gather(self, codes: Array, first_words: Array) -> Ragged:
        ids, texts, tables = self._ids, self._normalized, self._tables
        offsets = np.empty(len(first_words), np.int64)
        if tables and tables.float32:
            total, largest = sizes(codes, texts.offsets)
            out, scratch = np.empty(total, np.uint32), Scratch.of(largest)
            known = ids.values, ids.offsets, texts.values, texts.offsets, self._margins
            gather_with_scores(tables, scratch, codes, first_words, *known, out, offsets)
        else:
            out = np.empty(sizes(codes, ids.offsets)[0] + 4, np.uint32)
            gather(codes, first_words, ids.values, ids.offsets, out, offsets)
        return Ragged(out[: offsets[-1]], offsets)

    def _ids_of(self, words: pa.Array, is_first: Array) -> Ragged:
        """For new words. Each way is slower than the one before, and gets what that leaves."""
        if self._tables is None:
            return self._by_library(words, is_first)
        if self._respeller is None:
            return self._by_parts(words, is_first)
        return self._by_kernels(self._respeller, self._by_parts, words, is_first)

    def _by_parts(self, words: pa.Array, is_first: Array) -> Ragged:
        return self._by_kernels(self._parts, self._by_library, words, is_first)

    def _by_kernels(
        self,
        to_parts: Callable[[pa.Array, Array], tuple[Ragged, Array, Array]],
        otherwise: Callable[[pa.Array, Array], Ragged],
        words: pa.Array,
        is_first: Array,
    ) -> Ragged:
        assert self._tables
        parts, first_parts, is_left = to_parts(words, is_first)
        ids, margins = cut(self._tables, parts)
        if self._tables.float32:  # a word is one part, and none is left
            self._margins = with_room(self._margins, self._ids.count, len(words))
            self._margins[self._ids.count :][: len(words)] = margins
            self._normalized.extend(parts)
        ids = Ragged(ids.values, ids.offsets[first_parts])
        if not is_left.any():
            return ids
        return replaced_rows(ids, is_left, otherwise(words.filter(is_left), is_first[is_left]))

    def _parts(self, words: pa.Array, is_first: Array) -> tuple[Ragged, Array, Array]:
        """The words' parts, each word's first part, and the words that are left to the library."""
        if self._pipeline.adds_only_a_space and not pc.any(pc.match_substring(words, "▁")).as_py():
            spaced = pc.binary_join_element_wise(string(""), words, string("▁"))
            parts = to_ragged(pc.replace_substring(spaced, " ", "▁"))
            return parts, np.arange(len(words) + 1), np.zeros(len(words), bool)
        word_parts, long_parts = self._pipeline.word_parts, self._long_parts
        found = [
            word_parts(word, first) if len(word) <= STRETCH else long_parts(word, first)
            for word, first in zip(words.to_pylist(), is_first.tolist(), strict=True)
        ]
        is_left = np.array([parts is None for parts in found])
        counts = [0 if parts is None else len(parts) for parts in found]
        if any(isinstance(parts, Ragged) for parts in found):
            parts = joined_rows([p if isinstance(p, Ragged) else _utf8(p or []) for p in found])
        else:
            parts = _utf8(list(chain.from_iterable(filter(None, found))))  # type: ignore[arg-type]
        return parts, np.cumsum([0, *counts]), is_left

    def _long_parts(self, word: str, is_first: bool) -> Ragged | None:
        text, bounds = bytearray(), array("q", [0])
        for parts in self._pipeline.long_word_parts(word, is_first):
            if parts is None:
                return None
            stretch = _utf8(parts)
            bounds.frombytes((stretch.offsets[1:-1] + len(text)).tobytes())
            text += stretch.values.tobytes()
        bounds.append(len(text))
        return Ragged(np.frombuffer(text, np.uint8), np.frombuffer(bounds, np.int64))

    def _by_library(self, words: pa.Array, is_first: Array) -> Ragged:
        """Within a row, a word has the ids of anchor, space and word, less the anchor's."""
        anchor = self._pipeline.anchor
        anchored = pc.binary_join_element_wise(string(anchor), words, string(" "))
        ids = self._plain(pc.if_else(is_first, words, anchored))
        extra = len(self._plain(pa.array([anchor], pa.large_string())).values)
        anchors = ids.offsets[:-1][~is_first, None] + np.arange(extra)
        lengths = np.diff(ids.offsets) - extra * ~is_first
        return Ragged.from_lengths(np.delete(ids.values, anchors.ravel()), lengths)


def _utf8(texts: list[str]) -> Ragged:
    return to_ragged(pa.array(texts, pa.large_string()))
