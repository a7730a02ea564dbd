"""A shard's text after a chain of edits, and how much each of them has changed."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import string
from corpusmill.edits.base import EditedRows, ShardEdit
from corpusmill.edits.examples import ROWS_PER_SHARD, example_of
from corpusmill.keys import AnyOf
from corpusmill.shards.compared import spoken_text
from corpusmill.shards.task import Cost, Task
from corpusmill.shards.text import EditCounts, EditExample, TextShard, write_prepared
from loaders.format.schema import CONVERSATION, Role
from loaders.text.edits.base import EditOutcome


class EditTask(Task):
    read: TextShard
    text: TextShard  # after the edits of earlier tasks
    sides: tuple[str, ...]
    roles: tuple[Role, ...]
    langs: tuple[str, ...]
    edits: tuple[tuple[str, AnyOf[ShardEdit]], ...]  # each with its key

    rule = "preprocess"
    cost = Cost(50, 8)

    def run(self, output: Path, threads: int) -> None:
        counts = EditCounts() if self.text == self.read else EditCounts.read(self.text.file)
        write_prepared(output, self.sides, self._blocks(counts), lambda: counts)

    def _blocks(self, counts: EditCounts) -> Iterator[list[pa.Array]]:
        editors = [(key, edit.editor()) for key, edit in self.edits]
        is_readable, all_reasons = self.read.readable(), self.text.reasons()
        for (rows, read), (_, columns) in zip(self.read.batches(), self.text.blocks(), strict=True):
            reasons = all_reasons[rows]
            for key, editor in editors:
                before, columns = columns, editor(EditedRows(columns, self.langs, self.roles, read))
                outcome = EditOutcome.of(before, columns)
                is_counted = outcome.is_changed & is_readable[rows]
                counts.add(key, int(is_counted.sum()), int(outcome.bytes[is_counted].sum()))
                examples = counts.examples.setdefault(key, [])
                for row in np.flatnonzero(is_counted)[: ROWS_PER_SHARD - len(examples)].tolist():
                    examples += self._examples(before, columns, row, rows.start)[:1]
                if outcome.is_emptied.any():
                    columns = [pc.if_else(outcome.is_emptied, string(None), x) for x in columns]
                    reasons = pc.if_else(outcome.is_emptied, string(key), reasons)
            yield [*columns, reasons]

    def _examples(
        self, before: list[pa.Array], after: list[pa.Array], row: int, first: int
    ) -> list[EditExample]:
        """Return one for each side that shows a change. The block starts at the row `first`."""
        found = []
        for side, role in enumerate(self.roles):
            both = pa.concat_arrays([before[side][row : row + 1], after[side][row : row + 1]])
            texts = (spoken_text(both) if role == CONVERSATION else both).to_pylist()
            found.append(example_of(first + row, side, *texts))
        return list(filter(None, found))
