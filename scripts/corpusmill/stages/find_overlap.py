"""The rows of a shard that overlap with an evaluation row, and for each that row."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from corpusmill.cleaning.known import Known
from corpusmill.keys import Output
from corpusmill.shards.compared import ComparedText
from corpusmill.shards.evaluation import EvalIndex, sentence_hashes
from corpusmill.shards.places import Matches
from corpusmill.shards.task import Task
from loaders.format.columns import Array


class FindOverlapTask(Task):
    text: ComparedText  # as read
    hooked: ComparedText | None  # after the hook, if there is one
    index: Output
    is_exact: bool


def run(task: FindOverlapTask, output: Path, threads: int) -> None:
    shards, places = np.full((2, len(task.text.text.read())), -1)
    for block, known, positions in _searches(task):
        rows = np.flatnonzero((positions >= 0) & (shards[block] < 0))
        shards[block][rows] = known.shards[positions[rows]]
        places[block][rows] = known.places[positions[rows]]
    rows = np.flatnonzero(shards >= 0)
    Matches(rows, shards[rows], places[rows]).write(output)


def _searches(task: FindOverlapTask) -> Iterator[tuple[slice, Known, Array]]:
    """Yield some rows, a table, and each row's position in the table or -1.

    Whole texts come first, so that a row's record names a whole match before a part.
    """
    index = EvalIndex.read(task.index)
    for text in filter(None, (task.text, task.hooked)):
        for block, columns in text.wholes(is_evaluation=False):
            for texts in columns:
                hashes = sentence_hashes(texts, task.is_exact)
                yield block, index.sentences, index.sentences.find(hashes)
    if len(index.runs.anchors):
        from corpusmill.cleaning.shingles import first_runs

        for block, columns in task.text.blocks(with_system=True):  # which may quote a test
            for texts in columns:
                yield block, index.runs.known, first_runs(texts, index.runs)
