"""Refuse a corpus that has more unreadable rows in `train` than `max_malformed` allows."""

from pathlib import Path

import numpy as np

from corpusmill.keys import Unkeyed
from corpusmill.readers.faults import too_many
from corpusmill.readers.origin import TextOrigin
from corpusmill.shards.task import Task
from corpusmill.shards.text import TextShard, cause_column


class CountMalformedTask(Task):
    texts: tuple[TextShard, ...]  # of one pair
    origins: Unkeyed[tuple[TextOrigin, ...]]
    most: int | float

    rule = "count"
    read_in_part = frozenset({"texts"})

    def run(self, output: Path, threads: int) -> None:
        counts = [int(text.malformed().sum()) for text in self.texts]
        rows = sum(int((~text.padding()).sum()) for text in self.texts)
        # As a quotient: 0.29 * 100 is below 29.
        if (sum(counts) if self.most >= 1 else sum(counts) / max(rows, 1)) > self.most:
            first = int(np.flatnonzero(counts)[0])
            text, row = self.texts[first], int(self.texts[first].malformed().argmax())
            causes = (text.read()[cause_column(lang)][row].as_py() for lang in text.columns)
            where, found = self.origins[first].of_row(text, row), f"{sum(counts):,} of {rows:,}"
            raise too_many(where, next(filter(None, causes)), self.most, found)
        output.write_text(str(sum(counts)), "ascii")
