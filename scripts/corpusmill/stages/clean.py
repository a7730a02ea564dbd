"""Judge each row of a shard by its own text, and annotate it for the rules that need more."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import lengths, normalized, to_numpy
from corpusmill.cleaning.verdicts import MALFORMED, Verdicts
from corpusmill.keys import AnyOf
from corpusmill.rules.base import Annotation, Decision, RowTexts, TextRule
from corpusmill.shards.compared import spoken_text
from corpusmill.shards.cuts import CutCandidates, row_sizes
from corpusmill.shards.links import places
from corpusmill.shards.task import Cost, Task
from corpusmill.shards.text import LINE, TextShard
from corpusmill.shards.verdicts import (
    CUT_CANDIDATES,
    LAST_LINE,
    NO_ROW,
    TEXT_BYTES,
    JudgedShard,
    OpenShard,
)
from loaders.format.columns import Array
from loaders.format.schema import CONVERSATION, Role
from loaders.text.engines import NormalForm


class CleanTask(Task):
    read: TextShard
    prepared: TextShard
    roles: tuple[Role, ...]  # by side
    langs: tuple[str, ...]
    normalize: NormalForm | None
    segment_bytes: int
    # These are empty outside train.
    rules: tuple[AnyOf[TextRule], ...]
    annotations: tuple[AnyOf[Annotation], ...]
    decisions: tuple[AnyOf[Decision], ...]  # the first ones, as far as they wait for no other task

    rule = "clean"
    # For language identification, and some numbers for each row.
    cost = Cost(5, 8, held_mb=math.inf, shards=2)

    def run(self, output: Path, threads: int) -> None:
        table, verdicts = self.read.read(), self._unreadable()
        sizes, candidates = [], []
        annotated: list[list[Array]] = [[] for _ in self.annotations]
        for rows, as_read, prepared_columns in self._blocks():
            read = prepared = self._normalized(as_read)
            if self.prepared != self.read:
                prepared = self._normalized(prepared_columns)
            judge(self.rules, prepared, verdicts, rows.start)
            for annotation, parts in zip(self.annotations, annotated, strict=True):
                parts.append(annotation.annotate(read, prepared, places(table[rows])))
            sizes.append(np.array(list(map(lengths, prepared.columns)), np.uint32))
            # Not the bits that choose the held-out rows or the tokenizer's sample.
            priorities = read.content_hashes.byteswap()
            candidates.append(CutCandidates.of(row_sizes(as_read), priorities, self.segment_bytes))
        shard = OpenShard(JudgedShard(verdicts, self.read.padding() * np.uint8(NO_ROW)))
        shard.put(TEXT_BYTES, np.concatenate(sizes, 1))
        shard.put(CUT_CANDIDATES, CutCandidates.joined(candidates))
        shard.put(LAST_LINE, table[LINE][-1].as_py() if len(table) else 0)
        for annotation, parts in zip(self.annotations, annotated, strict=True):
            shard.put(annotation.column, np.concatenate(parts))
            parts.clear()
        for decision in self.decisions:
            decision.decide(shard)
        shard.write(output)

    def _unreadable(self) -> Verdicts:
        """Return the verdicts on the rows that have no text for a rule to judge."""
        is_malformed, reasons = self.read.malformed(), self.prepared.reasons()
        verdicts = Verdicts.keeping(len(is_malformed))
        verdicts.drop(MALFORMED, is_malformed)
        for reason in sorted(reasons.drop_null().unique().to_pylist()):
            verdicts.drop(reason, to_numpy(pc.equal(reasons, reason).fill_null(False)))
        return verdicts

    def _blocks(self) -> Iterator[tuple[slice, list[pa.Array], list[pa.Array]]]:
        """Yield each block as read and as prepared. An empty one comes first, so arrays exist."""
        empty = [pa.array([], pa.large_string())] * len(self.roles)
        yield slice(0, 0), empty, empty
        for (rows, read), (_, prepared) in zip(
            self.read.blocks(), self.prepared.blocks(), strict=True
        ):
            yield rows, read, prepared

    def _normalized(self, columns: list[pa.Array]) -> RowTexts:
        return RowTexts([normalized(x, self.normalize) for x in columns], self.langs, self.roles)


def judge(rules: Sequence[TextRule], texts: RowTexts, verdicts: Verdicts, first: int = 0) -> None:
    """Drop each row that is still kept for the first rule that it fails.

    `texts` are the rows of `verdicts` from `first` on.
    """
    spoken = texts
    if any(rule.key for rule in rules):  # parsing is slow, and an empty conversation has no JSON
        sides = zip(texts.columns, texts.roles, strict=True)
        spoken = replace(
            texts, columns=[spoken_text(x) if role == CONVERSATION else x for x, role in sides]
        )
    for rule in rules:
        if len(rows := np.flatnonzero(verdicts.codes[first : first + len(texts)] == 0)):
            given = texts if rule.takes_json else spoken
            failures = rule.judge(given if len(rows) == len(given) else given.take(rows))
            for reason, fails in failures.items():
                verdicts.drop(reason, first + rows[fails])
