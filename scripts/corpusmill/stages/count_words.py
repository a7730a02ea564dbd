"""Count what a tokenizer trains on, in the kept rows of one column of a shard."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import normalized, text_hashes, to_numpy, uniform
from corpusmill.stages.shards import runs, times_in_train, write_blocks
from corpusmill.stages.tasks import CountWords
from corpusmill.stages.word_counts import COUNTS, count_table, summed
from corpusmill.tokenizers.counting import count_words
from loaders.engines import splitter
from loaders.rows import Array

_Weighted = tuple[pa.Array, Array]  # rows, and how often each counts


def run(task: CountWords, output: Path, threads: int) -> None:
    write_blocks(output, COUNTS, (b.columns for t in _counts(task) for b in t.to_batches()))


def _counts(task: CountWords) -> Iterator[pa.Table]:
    times = times_in_train(task.kept)
    rates = json.loads(Path(task.sample).read_bytes()) if task.sample else {}
    share, weight = rates.get(task.lang, (1, 1))
    for blocks in runs(task.text):
        sampled = (_sampled(task, texts, times[rows], share) for rows, (texts,) in blocks)
        counts = _count(task, sampled)
        yield counts.set_column(1, "count", pc.multiply(counts["count"], float(weight)))


def _sampled(task: CountWords, texts: pa.Array, times: Array, share: float) -> _Weighted:
    keep = (times > 0) & to_numpy(texts.is_valid())
    if share < 1:
        keep &= uniform(text_hashes(texts)[:, 0]) <= share
    texts = texts if keep.all() else texts.filter(keep)
    return normalized(texts, task.settings.normalize), times[keep]


def _count(task: CountWords, blocks: Iterable[_Weighted]) -> pa.Table:
    """Whole rows for `tokenizers`, which splits them itself, and words for the others."""
    settings = task.settings
    by_row = settings.library == "tokenizers" or settings.splitter == "spacy"
    if by_row or any(" " in symbol for symbol in settings.symbols):
        counts = summed([count_table(*block) for block in blocks])
    else:
        counts = count_table(*count_words(blocks, task.total_bytes))
    if settings.library != "words":
        return counts
    split, words = splitter(settings, task.lang if by_row else None), Counter[str]()
    for text, count in zip(counts["text"].to_pylist(), counts["count"].to_pylist(), strict=True):
        for word in split(text):
            words[word] += count
    return pa.table([list(words), list(words.values())], schema=COUNTS)
