"""Count what a tokenizer trains on, in the kept rows of one column of a shard."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.arrays import normalized, text_hashes, to_numpy, uniform
from corpusmill.config.recipe import InputFiles
from corpusmill.keys import Output, Unkeyed
from corpusmill.shards.compared import spoken_text
from corpusmill.shards.counts import SampleRates, WordCounts
from corpusmill.shards.task import Cost, Task
from corpusmill.shards.text import TextShard
from corpusmill.shards.verdicts import times_in_train
from corpusmill.tokenizers.bpe.patterns import Pattern
from corpusmill.tokenizers.counting import count_words
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.text.engines import Settings, splitter

_Weighted = tuple[pa.Array, Array]  # rows, and how often each counts


class CountWordsTask(Task):
    text: TextShard  # one column
    verdicts: tuple[Output, ...]  # a row counts once for each group that keeps it
    lang: str
    is_chat: bool = False
    settings: Settings
    name: Unkeyed[str]  # of the tokenizer
    pattern: Pattern | None = None  # of a byte-level BPE
    extended: InputFiles | None = None  # a pretrained BPE that is to learn more
    sample: Output | None
    total_bytes: Unkeyed[int]  # of all such tasks

    rule = "count"
    cost = Cost(5, 10)  # spaCy

    def run(self, output: Path, threads: int) -> None:
        try:
            WordCounts.write(output, _counts(self))
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None


class SumWordsTask(Task):
    counts: tuple[Output, ...]

    rule = "count"
    cost = Cost(50, 16, held_mb=1024)

    def run(self, output: Path, threads: int) -> None:
        WordCounts.write(output, [WordCounts.read(self.counts)])


def _counts(task: CountWordsTask) -> Iterator[WordCounts]:
    times = times_in_train(task.verdicts)
    rates = SampleRates.read(task.sample) if task.sample else SampleRates({}, {})
    share, weight = rates.shares.get(task.lang, 1), rates.weights.get(task.lang, 1)
    for blocks in task.text.runs():
        sampled = (_sampled(task, texts, times[rows], share) for rows, (texts,) in blocks)
        yield _count(task, sampled).times(weight)


def _sampled(task: CountWordsTask, texts: pa.Array, times: Array, share: float) -> _Weighted:
    keep = (times > 0) & to_numpy(texts.is_valid())
    if share < 1:
        keep &= uniform(text_hashes(texts)[:, 0]) <= share
    texts = texts if keep.all() else texts.filter(keep)
    texts = spoken_text(texts) if task.is_chat else texts
    return normalized(texts, task.settings.normalize), times[keep]


def _count(task: CountWordsTask, blocks: Iterable[_Weighted]) -> WordCounts:
    settings = task.settings
    if task.pattern or task.extended:
        return WordCounts.of(*_bpe_words(task, blocks))
    by_row = settings.splitter == "spacy"
    if by_row or any(" " in symbol for symbol in settings.symbols):
        counts = WordCounts.summed(WordCounts.of(*block) for block in blocks)
    else:
        counts = WordCounts.of(*count_words(blocks, task.total_bytes))
    if settings.library != "words":
        return counts
    split, words = splitter(settings, task.lang if by_row else None), Counter[str]()
    for text, count in zip(*counts.table.to_pydict().values(), strict=True):
        for word in split(text):
            words[word] += count
    return WordCounts.of(list(words), np.array(list(words.values())))


def _bpe_words(task: CountWordsTask, blocks: Iterable[_Weighted]) -> tuple[pa.Array, Array]:
    from corpusmill.tokenizers.bpe.words import count_new_words, count_pretrained_words
    from corpusmill.tokenizers.huggingface import load

    symbols = task.settings.symbols
    if task.pattern:
        return count_new_words(blocks, task.pattern, symbols, task.total_bytes)
    assert task.extended
    tokenizer, _ = load(task.extended.checked(), symbols)
    return count_pretrained_words(blocks, tokenizer, symbols)
