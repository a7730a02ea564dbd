"""Count what a tokenizer trains on, in the kept rows of one shard."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import text_hashes, to_numpy, uniform
from corpusmill.stages.shards import in_train, runs, write_blocks
from corpusmill.stages.tasks import CountWords
from corpusmill.tokenizers.counting import count_words
from corpusmill.tokenizers.encode import normalized
from loaders.engines import Settings, splitter

COUNTS = pa.schema([("text", pa.large_string()), ("count", pa.float64())])
_MERGE_BYTES = 128 * 2**20


def run(task: CountWords, output: Path, threads: int) -> None:
    write_blocks(output, COUNTS, (b.columns for t in _counts(task) for b in t.to_batches()))


def _counts(task: CountWords) -> Iterator[pa.Table]:
    keep = in_train(task.kept)
    rates = json.loads(Path(task.sample).read_bytes()) if task.sample else {}
    for blocks in runs(task.text):
        for column, lang in enumerate(task.langs):
            if lang:
                share, weight = rates.get(lang, (1, 1))
                texts = [_sampled(block[column], keep[rows], share) for rows, block in blocks]
                texts = [normalized(block, task.settings.normalize) for block in texts]
                counts = _count(texts, task.settings, lang)
                yield counts.set_column(1, "count", pc.multiply(counts["count"], float(weight)))


def _sampled(texts: pa.Array, keep: np.ndarray, share: float) -> pa.Array:
    if share < 1:
        keep = keep & (uniform(text_hashes(texts)[:, 0]) <= share)
    return (texts if keep.all() else texts.filter(keep)).drop_null()


def _count(blocks: list[pa.Array], settings: Settings, lang: str) -> pa.Table:
    """Whole rows for `tokenizers`, which splits them itself, and words for the others."""
    by_row = settings.library == "tokenizers" or settings.splitter == "spacy"
    if not by_row and not any(" " in symbol for symbol in settings.symbols):
        weighted = ((block, np.ones(len(block), np.int64)) for block in blocks)
        texts, sums = count_words(weighted, sum(block.nbytes for block in blocks))
        counts = pa.array(sums)
    else:
        found = pc.value_counts(pa.chunked_array(blocks, pa.large_string()))
        texts, counts = found.field("values"), found.field("counts")
    if settings.library == "words":
        split, words = splitter(settings, lang if by_row else None), Counter[str]()
        for text, count in zip(texts.to_pylist(), counts.to_pylist(), strict=True):
            for word in split(text):
                words[word] += count
        return pa.table([list(words), list(words.values())], schema=COUNTS)
    return pa.table([texts, counts.cast(pa.float64())], schema=COUNTS)


def merged(tables: Iterable[pa.Table]) -> pa.Table:
    """The sum of count tables. Only the order of its rows depends on the shards."""
    pending, limit = [COUNTS.empty_table()], _MERGE_BYTES
    for table in tables:
        pending.append(table)
        if sum(table.nbytes for table in pending) > limit:
            pending = [_summed(pending)]
            limit = pending[0].nbytes + _MERGE_BYTES
    total = _summed(pending)
    return total.filter(pc.greater(pc.binary_length(total["text"]), 0))


def _summed(tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    if not len(table):
        return COUNTS.empty_table()
    coded = pc.dictionary_encode(table["text"]).chunks
    codes = np.concatenate([to_numpy(chunk.indices) for chunk in coded])
    counts = np.bincount(codes, table["count"].to_numpy())
    return pa.table([coded[0].dictionary, counts], schema=COUNTS)
