"""Counting the words within which a BPE learns its merges."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

from corpusmill.arrays import literal, to_numpy
from corpusmill.tokenizers.bpe.patterns import Pattern
from corpusmill.tokenizers.fast import LITTLE_TEXT
from loaders.errors import InputError
from loaders.format.columns import Array

Blocks = Iterable[tuple[pa.Array, Array]]  # rows, and how often each counts

# A tokenizer that came from SentencePiece takes a row as one word, but has no piece across words.
_MARKED_WORD = re.compile("▁*[^▁]+|▁+")


def count_new_words(
    blocks: Blocks, pattern: Pattern, symbols: Sequence[str], size: int
) -> tuple[pa.Array, Array]:
    """Return the distinct words, as text, and their int64 counts. `size` is of all such text."""
    blocks = _without(symbols, blocks)
    if size > LITTLE_TEXT:
        from corpusmill.tokenizers.bpe.pattern_kernels import count_by_pattern

        return count_by_pattern(blocks, pattern)
    pre_tokenizer = pattern.pre_tokenizer()

    def words(text: str) -> Iterator[str]:
        return (text[start:stop] for _, (start, stop) in pre_tokenizer.pre_tokenize_str(text))

    return _counted(blocks, words)


def count_pretrained_words(
    blocks: Blocks, tokenizer: Tokenizer, symbols: Sequence[str]
) -> tuple[pa.Array, Array]:
    """Return the distinct words, spelled as its model gets them, and their int64 counts."""
    _check_extensible(tokenizer)
    added = [x.content for x in tokenizer.get_added_tokens_decoder().values() if not x.special]
    normalizer, pre_tokenizer = tokenizer.normalizer, tokenizer.pre_tokenizer

    def words(text: str) -> list[str]:
        text = normalizer.normalize_str(text) if normalizer else text
        parts = [x for x, _ in pre_tokenizer.pre_tokenize_str(text)] if pre_tokenizer else [text]
        if not any("▁" in part for part in parts):
            return parts
        return [word for part in parts for word in _MARKED_WORD.findall(part)]

    return _counted(_without([*symbols, *added], blocks), words)


def _check_extensible(tokenizer: Tokenizer) -> None:
    model = tokenizer.model
    if (kind := type(model).__name__) != "BPE":
        raise InputError(f"`extend` learns merges, which a {kind} model has not. Leave it out.")
    if model.continuing_subword_prefix or model.end_of_word_suffix:
        raise InputError("`extend` cannot go on from a BPE that marks its subwords. Leave it out.")


def _without(symbols: Sequence[str], blocks: Blocks) -> Blocks:
    """Cut the rows at their symbols, from whose spelling no merge may be learnt."""
    longest_first = "|".join(map(literal, sorted(symbols, key=len, reverse=True)))
    for texts, weights in blocks:
        if symbols:
            parts = pc.split_pattern_regex(texts, longest_first)
            texts, weights = parts.flatten(), np.repeat(weights, to_numpy(parts.value_lengths()))
        yield texts, weights


def _counted(blocks: Blocks, words: Callable[[str], Iterable[str]]) -> tuple[pa.Array, Array]:
    counts = Counter[str]()
    for texts, weights in blocks:
        for text, weight in zip(texts.to_pylist(), weights.tolist(), strict=True):
            counts.update(list(words(text)) * weight)
    return pa.array(list(counts), pa.large_string()), np.array(list(counts.values()), np.int64)
