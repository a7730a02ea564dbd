"""The rows of a shard that overlap with an evaluation row, and for each that row."""

from pathlib import Path

import numpy as np

from corpusmill.keys import Output
from corpusmill.shards.compared import ComparedText
from corpusmill.shards.evaluation import EvalIndex, sentence_hashes
from corpusmill.shards.places import Matches
from corpusmill.shards.task import Task


class FindOverlapTask(Task):
    text: ComparedText  # as read
    index: Output
    is_exact: bool


def run(task: FindOverlapTask, output: Path, threads: int) -> None:
    index = EvalIndex.read(task.index)
    shards, places = np.full((2, len(task.text.text.read())), -1)
    wholes = task.text.blocks(with_system=True) if task.text.is_chat else None
    for block, columns in task.text.blocks():
        found = [
            (index.sentences, index.sentences.find(sentence_hashes(texts, task.is_exact)))
            for texts in columns
        ]
        if len(index.runs.anchors):
            from corpusmill.cleaning.shingles import first_runs

            searched = next(wholes)[1] if wholes else columns  # a system prompt may quote a test
            found += [(index.runs.known, first_runs(texts, index.runs)) for texts in searched]
        for known, at in reversed(found):  # so that a whole sentence is named before a part
            rows = np.flatnonzero(at >= 0)
            shards[block][rows], places[block][rows] = (
                known.shards[at[rows]],
                known.places[at[rows]],
            )
    rows = np.flatnonzero(shards >= 0)
    Matches(rows, shards[rows], places[rows]).write(output)
