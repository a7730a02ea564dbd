"""Index the rows that train must not overlap with. A later task may join earlier ones' indexes."""

from pathlib import Path

import numpy as np

from corpusmill.cleaning.known import Known, Runs
from corpusmill.config.base import Model
from corpusmill.keys import Output
from corpusmill.shards.chosen import HeldOutRows
from corpusmill.shards.compared import ComparedText
from corpusmill.shards.evaluation import EvalIndex, sentence_hashes
from corpusmill.shards.overlap import NO_SENTENCE
from corpusmill.shards.places import places
from corpusmill.shards.task import Task


class EvalShard(Model):
    text: ComparedText  # as read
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
        for block, columns in shard.text.blocks() if is_chosen.any() else ():
            rows = np.flatnonzero(is_chosen[block])
            for texts in (column.take(rows) for column in columns):
                hashes, own = sentence_hashes(texts, task.is_exact), every[block][rows]
                some = hashes != NO_SENTENCE
                sentences.append(Known(hashes[some], np.full(some.sum(), shard.number), own[some]))
                if task.n:
                    from corpusmill.cleaning.shingles import runs_of

                    anchor, size, whole, row = runs_of(texts, task.n).T
                    runs.append(Known(whole, np.full(len(row), shard.number), own[row]))
                    anchors.append(anchor)
                    sizes.append(size)
    both = (np.concatenate([np.empty(0, np.uint64), *own]) for own in (anchors, sizes))
    EvalIndex(Known.merged(sentences), Runs.of(Known.merged(runs), *both)).write(output)
