"""Index the rows that train must not overlap with. A later task may join earlier ones' indexes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.cleaning.known import Known, Runs
from corpusmill.config.base import Model
from corpusmill.keys import Output
from corpusmill.shards.chosen import HeldOutRows
from corpusmill.shards.compared import ComparedText
from corpusmill.shards.evaluation import NO_SENTENCE, EvalIndex, sentence_hashes
from corpusmill.shards.places import places
from corpusmill.shards.task import Task
from corpusmill.shards.text import TextBlock
from loaders.format.columns import Array


class EvalShard(Model):
    text: ComparedText  # as read
    hooked: ComparedText | None  # after the hook, if there is one
    number: int  # its position among all shards
    in_train: int | None = None  # its position there: then only its held-out rows count


class IndexEvalTask(Task):
    shards: tuple[EvalShard, ...]
    indexes: tuple[Output, ...]
    held_out: Output | None
    is_exact: bool
    n: int | None  # words in a run, if runs are looked for


def run(task: IndexEvalTask, output: Path, threads: int) -> None:
    indexes = list(map(EvalIndex.read, task.indexes))
    sentences, runs = [x.sentences for x in indexes], [x.runs.known for x in indexes]
    anchors, sizes = [x.runs.anchors for x in indexes], [x.runs.sizes for x in indexes]
    for shard in task.shards:
        every = places(shard.text.text.read())
        is_chosen = np.full(len(every), shard.in_train is None)
        if task.held_out and shard.in_train is not None:
            is_chosen[HeldOutRows.read(task.held_out).in_shard(shard.in_train)[0]] = True
        for text in filter(None, (shard.text, shard.hooked)):
            for rows, texts in _chosen(text.wholes(is_evaluation=True), is_chosen):
                hashes = sentence_hashes(texts, task.is_exact)
                some = hashes != NO_SENTENCE
                numbers = np.full(some.sum(), shard.number)
                sentences.append(Known(hashes[some], numbers, every[rows[some]]))
        # Runs are those of the text as read, since a hook may add the same words to every row.
        if task.n:
            from corpusmill.cleaning.shingles import runs_of

            for rows, texts in _chosen(shard.text.blocks(), is_chosen):
                anchor, size, whole, row = runs_of(texts, task.n).T
                runs.append(Known(whole, np.full(len(row), shard.number), every[rows[row]]))
                anchors.append(anchor)
                sizes.append(size)
    both = (np.concatenate([np.empty(0, np.uint64), *parts]) for parts in (anchors, sizes))
    EvalIndex(Known.merged(sentences), Runs.of(Known.merged(runs), *both)).write(output)


def _chosen(blocks: Iterator[TextBlock], is_chosen: Array) -> Iterator[tuple[Array, pa.Array]]:
    """Yield the numbers of a block's chosen rows with their texts, for each column."""
    if not is_chosen.any():
        return
    for block, columns in blocks:
        rows = np.flatnonzero(is_chosen[block])
        for column in columns:
            yield block.start + rows, column.take(rows)
