"""Put earlier rows of its document before each side of a row. Only rows that stay count.

A document may lie in several shards. So each shard first gives the last rows of its documents, its
tails, and a shard's first rows take their context from the tails of the shards before it.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import string, to_numpy
from corpusmill.keys import Output, Unkeyed
from corpusmill.models import Model
from corpusmill.readers.origin import TextOrigin
from corpusmill.shards.arrow import read_footer, read_table, write_blocks
from corpusmill.shards.task import Cost, Task
from corpusmill.shards.text import TextShard, field_column, write_prepared
from corpusmill.shards.verdicts import VERDICTS
from loaders.errors import InputError
from loaders.text.context import NO_EARLIER_ROW, document_names, previous_rows, with_context

_DOCUMENT, _SHARD = ".document", ".shard"


class DocumentRows(Model):
    """One shard's rows, with the document that each is in."""

    read: TextShard
    text: TextShard  # as the hook left it
    filtered: Output
    by: str
    sides: tuple[str, ...]

    def table(self) -> pa.Table:
        """Return a column for each side, and _DOCUMENT, which is null where a row was dropped.

        The rows that `holdout` moves to another split are a document of their own.
        """
        judged, text = VERDICTS.read(self.filtered), self.text.read()
        names = document_names(self.read.read()[field_column(self.by)].combine_chunks())
        destinations = pa.array(judged.destination, mask=~judged.verdicts.kept)
        documents = pc.binary_join_element_wise(
            destinations.cast(pa.large_string()), names, string(" ")
        )
        columns = [*(text[name] for name in self.text.columns), documents]
        return pa.table(columns, [*self.sides, _DOCUMENT])


class FindTailsTask(Task):
    """It writes the last `before` rows of each of a shard's documents."""

    rows: DocumentRows
    before: int
    shard: int  # its position among those of its group and split

    rule = "annotate"
    cost = Cost(100, 4, held_mb=math.inf)

    def run(self, output: Path, threads: int) -> None:
        table = self.rows.table()
        documents = table[_DOCUMENT].combine_chunks()
        previous, is_last = previous_rows(documents), to_numpy(documents.is_valid())
        is_last[previous[previous != NO_EARLIER_ROW]] = False
        is_tail, rows = np.zeros_like(is_last), np.flatnonzero(is_last)
        for _ in range(self.before):
            is_tail[rows] = True
            rows = previous[rows][previous[rows] != NO_EARLIER_ROW]
        tails = table.filter(is_tail).append_column(_SHARD, [np.full(is_tail.sum(), self.shard)])
        write_blocks(output, tails.schema, (block.columns for block in tails.to_batches()))


class JoinTailsTask(Task):
    tails: tuple[Output, ...]

    rule = "fit"

    def run(self, output: Path, threads: int) -> None:
        blocks = (block for file in self.tails for block in read_table(file).to_batches())
        schema = read_table(self.tails[0]).schema
        write_blocks(output, schema, (block.columns for block in blocks if len(block)))


class AddContextTask(Task):
    rows: DocumentRows
    before: int
    separator: str
    shard: int  # as for `FindTailsTask`
    tails: Output | None  # of all shards, unless this is the first
    origin: Unkeyed[TextOrigin]

    rule = "preprocess"
    cost = Cost(50, 8, held_mb=math.inf)

    def run(self, output: Path, threads: int) -> None:
        self._refuse_prompts()
        # The report looks for the edits' examples beside a shard's last text.
        edits = None if self.rows.text == self.rows.read else read_footer(self.rows.text.file)
        write_prepared(output, self.rows.sides, self._blocks(), lambda: edits)

    def _blocks(self) -> Iterator[list[pa.Array]]:
        table = self.rows.table()
        earlier = self._earlier_rows(table)
        table = pa.concat_tables([earlier, table])
        previous = previous_rows(table[_DOCUMENT].combine_chunks())
        sides = [table[side].combine_chunks() for side in self.rows.sides]
        reasons = self.rows.text.reasons()
        for block, _ in self.rows.text.batches():
            rows = len(earlier) + np.arange(block.start, block.stop)
            joined = (with_context(x, previous, rows, self.before, self.separator) for x in sides)
            yield [*joined, reasons[block]]

    def _earlier_rows(self, table: pa.Table) -> pa.Table:
        """Return the tails that earlier shards have of this one's documents."""
        if not self.tails:
            return table[:0]
        tails, documents = read_table(self.tails), table[_DOCUMENT].unique().drop_null()
        tails = tails[: pc.sum(pc.less(tails[_SHARD], self.shard), min_count=0).as_py()]
        return tails.filter(pc.is_in(tails[_DOCUMENT], documents)).drop_columns(_SHARD)

    def _refuse_prompts(self) -> None:
        """Context would come between a row's start and its prompt."""
        text, table = self.rows.text, self.rows.text.read()
        has_no_source = to_numpy(table[text.columns[0]].is_null())
        is_framed = has_no_source & to_numpy(table[text.columns[-1]].is_valid())
        for prompts in text.others:
            is_framed |= to_numpy(pc.not_equal(table[prompts], "").fill_null(False))
        if is_framed.any():
            raise InputError(
                f"{self.origin.of_row(self.rows.read, int(is_framed.argmax()))}: the hook gave a "
                "prompt, or no source, and `context` puts text before each side. Return "
                "(source, target), and make the prompt with `template`."
            )
