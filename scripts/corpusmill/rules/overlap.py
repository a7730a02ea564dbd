"""The rule `clean.drop_eval_overlap`: rows of train that share text with an evaluation row go.

With the rule off they are still found, and counted.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from corpusmill.arrays import lengths, positions_in, text_hashes
from corpusmill.cleaning.characters import fold_invariants, folded
from corpusmill.cleaning.hash_index import HashIndex, WordRunIndex
from corpusmill.keys import Output
from corpusmill.models import Count, Model, Name, OneOrMore, Switch
from corpusmill.rules.base import DropLinked, JudgingPlan, PlannedRule
from corpusmill.rules.held_out.moving import HeldOutRows
from corpusmill.rules.holdout import HoldOut
from corpusmill.shards.arrow import ArrayFile
from corpusmill.shards.compared import ComparedText
from corpusmill.shards.links import THIS_SHARD, Links, Matches, places, row_ids
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.reduction import Branches, reduced
from corpusmill.shards.task import Cost, JobSetup, Task
from corpusmill.shards.text import TextBlock
from loaders.format.columns import Array
from loaders.format.schema import SOURCE, TARGET

EVAL_OVERLAP = "eval_overlap"
OVERLAP_CURE = (
    "Where targets are labels or stock answers, compare only the sources: `clean: "
    "{drop_eval_overlap: {side: source}}`. To train on evaluation rows, set that key to false."
)

_NO_SENTENCE = 0  # the hash of an empty side, which overlaps with nothing
_FOLDED_BYTES = 2**22  # at once. Each call of `folded` first compiles its patterns
_KERNELS = JobSetup(200, worth_mb=8)


class EvalOverlap(Model):
    match: Literal["exact", "loose", "ngram"] = "exact"
    n: Annotated[Count, Field(ge=4, le=50)] = 13
    corpora: OneOrMore[Name] = ()
    # Unset, it is `both`, and a build is refused where one side looks like a set of labels.
    side: Literal["both", "source", "target"] | None = None

    @model_validator(mode="after")
    def _n_is_used(self) -> Self:
        if self.match != "ngram" and self.n != EvalOverlap.model_fields["n"].default:
            raise ValueError("`n` counts the words of an n-gram: add `match: ngram`")
        return self


class Overlap(PlannedRule):
    """It compares train with the other splits' own files."""

    setting: Switch[EvalOverlap] = True

    key = "clean.drop_eval_overlap"
    reasons = {EVAL_OVERLAP: "The row shares a sentence with an evaluation split."}
    cure = "relax `clean.drop_eval_overlap`"
    cure_for_no_rows = OVERLAP_CURE

    @property
    def is_on(self) -> bool:
        return True

    @property
    def overlap(self) -> EvalOverlap:
        return self.setting if isinstance(self.setting, EvalOverlap) else EvalOverlap()

    @property
    def compared_corpora(self) -> tuple[str, ...]:
        return self.overlap.corpora

    def key_that_needs_pairs(self) -> str | None:
        return f"{self.key}.side" if self.overlap.side in (SOURCE, TARGET) else None

    def key_that_needs_sources(self) -> None:
        """It also compares the rows as they were read."""

    def plan(self, plan: JudgingPlan, shards: Sequence[DatasetShard]) -> None:
        evaluation = [*(shard for shard in shards if not shard.is_train), *plan.compared]
        n = self.overlap.n if self.overlap.match == "ngram" else None
        self._search(plan, [shard for shard in shards if shard.is_train], evaluation, n, None)

    def _search(
        self,
        plan: JudgingPlan,
        train: Sequence[DatasetShard],
        indexed: Sequence[DatasetShard],
        n: int | None,
        held_out: str | None,
    ) -> None:
        if not (train and indexed):
            return
        is_exact = self.overlap.match == "exact"

        def add_index(branches: Branches[DatasetShard]) -> str:
            task = IndexEvalTask(
                shards=tuple(map(self._texts, branches.items)),
                indexes=branches.outputs,
                held_out=held_out,
                is_exact=is_exact,
                n=n,
            )
            size = sum(shard.size for shard in branches.items)
            return plan.add(task, size // 64 if held_out else size)

        index = reduced(indexed, lambda shard: shard.name, add_index)
        for shard in train:
            texts = self._texts(shard)
            task = FindOverlapTask(
                text=texts.text,
                edited=texts.edited if n else None,
                prepared=texts.prepared,
                index=index,
                is_exact=is_exact,
            )
            links = plan.add(task, shard.size, setup=_KERNELS if n else None)
            plan.count_overlap(shard, links)
            if self.setting:
                plan.decide(
                    shard, DropLinked(reason=EVAL_OVERLAP, links=(links,), shard=THIS_SHARD)
                )

    def _texts(self, shard: DatasetShard) -> "EvalShard":
        """Return the sides that are compared."""
        forms = [shard.read, shard.edited, shard.prepared]
        if self.overlap.side in shard.schema.roles:
            sides = [n for n, role in enumerate(shard.schema.roles) if role == self.overlap.side]
            forms = [text.with_sides(sides) for text in forms]
        read, edited, prepared = forms
        return EvalShard(
            text=ComparedText.of(shard, read),
            edited=None if edited == read else ComparedText.of(shard, edited),
            prepared=None if prepared == read else ComparedText.of(shard, prepared),
            number=shard.number,
        )


class OverlapWithHeldOut(Overlap):
    """A held-out row matches only whole, as it shares its corpus's boilerplate with the others."""

    def plan(self, plan: JudgingPlan, shards: Sequence[DatasetShard]) -> None:
        train = [shard for shard in shards if shard.is_train]
        for held_out in plan.fitted.get(HoldOut.key, ()):
            self._search(plan, train, train, None, held_out)


def sentence_hashes(texts: pa.Array, is_exact: bool) -> Array:
    """Return uint64 [rows]. Outer white space never counts, as only some formats strip it."""
    texts = pc.utf8_trim_whitespace(texts)
    hashes = text_hashes(texts if is_exact else folded(texts))[:, 0]
    return np.where(lengths(texts) > 0, hashes, _NO_SENTENCE)


def _hashed(
    pieces: Iterable[tuple[Array, pa.Array]], is_exact: bool
) -> Iterator[tuple[Array, pa.Array, Array]]:
    """Yield each piece's rows and texts with their `sentence_hashes`, made for many at once."""
    if is_exact:  # nothing is compiled, so a copy would be for nothing
        yield from ((rows, texts, sentence_hashes(texts, is_exact)) for rows, texts in pieces)
        return
    pieces = iter(pieces)
    while True:
        batch, size = [], 0
        while size < _FOLDED_BYTES and (piece := next(pieces, None)):
            batch.append(piece)
            size += piece[1].nbytes
        if not batch:
            return
        hashes = sentence_hashes(pa.concat_arrays([texts for _, texts in batch]), is_exact)
        for rows, texts in batch:
            yield rows, texts, hashes[: len(rows)]
            hashes = hashes[len(rows) :]


@dataclass(frozen=True)
class EvalIndex(ArrayFile):
    sentences: HashIndex
    runs: WordRunIndex
    invariants: Array  # uint32, ascending: the sentences' `fold_invariants`, for loose matches


class EvalShard(Model):
    text: ComparedText  # as read
    edited: ComparedText | None  # if that is another
    prepared: ComparedText | None
    number: int


class IndexEvalTask(Task):
    """It indexes the rows that train must not overlap with, or joins such indexes."""

    shards: tuple[EvalShard, ...]
    indexes: tuple[Output, ...]
    held_out: Output | None  # if there is one, only its rows count
    is_exact: bool
    n: int | None  # words in a run, if runs are looked for

    rule = "fit"
    cost = Cost(20, 40, held_mb=math.inf)

    def run(self, output: Path, threads: int) -> None:
        indexes = list(map(EvalIndex.read, self.indexes))
        sentences, runs = [x.sentences for x in indexes], [x.runs.known for x in indexes]
        anchors, sizes = [x.runs.anchors for x in indexes], [x.runs.sizes for x in indexes]
        invariants = [np.empty(0, np.uint32), *(x.invariants for x in indexes)]
        for shard in self.shards:
            every = places(shard.text.text.read())
            is_chosen = np.full(len(every), self.held_out is None)
            if self.held_out:
                is_chosen[HeldOutRows.read(self.held_out).in_shard(shard.number)[0]] = True
            for text in filter(None, (shard.text, shard.prepared)):
                chosen = _chosen(text.wholes(is_evaluation=True), is_chosen)
                for rows, texts, hashes in _hashed(chosen, self.is_exact):
                    hashes, rows = hashes[hashes != _NO_SENTENCE], rows[hashes != _NO_SENTENCE]
                    sentences.append(HashIndex(hashes, row_ids(shard.number, rows), every[rows]))
                    if not self.is_exact:
                        invariants.append(fold_invariants(texts))
            # Runs are those of the text before the hook, which may add the same words to every row.
            if self.n:
                from corpusmill.cleaning.shingles import runs_of

                forms = filter(None, (shard.text, shard.edited))
                for rows, texts in (x for text in forms for x in _chosen(text.blocks(), is_chosen)):
                    anchor, size, whole, row = runs_of(texts, self.n).T
                    runs.append(
                        HashIndex(whole, row_ids(shard.number, rows[row]), every[rows[row]])
                    )
                    anchors.append(anchor)
                    sizes.append(size)
        both = (np.concatenate([np.empty(0, np.uint64), *parts]) for parts in (anchors, sizes))
        distinct = np.unique(np.concatenate(invariants))
        EvalIndex(
            HashIndex.merged(sentences), WordRunIndex.of(HashIndex.merged(runs), *both), distinct
        ).write(output)


def _chosen(blocks: Iterator[TextBlock], is_chosen: Array) -> Iterator[tuple[Array, pa.Array]]:
    """Yield the numbers of a block's chosen rows with their texts, for each column."""
    if not is_chosen.any():
        return
    for block, columns in blocks:
        rows = np.flatnonzero(is_chosen[block])
        for column in columns:
            yield block.start + rows, column.take(rows)


class FindOverlapTask(Task):
    """It links each row of a shard to the evaluation row that it overlaps with."""

    text: ComparedText  # as read
    edited: ComparedText | None  # if that is another, and runs are looked for
    prepared: ComparedText | None
    index: Output
    is_exact: bool

    rule = "annotate"
    cost = Cost(50, 4)

    def run(self, output: Path, threads: int) -> None:
        ids, found_places = np.full((2, len(self.text.text.read())), -1)
        for rows, known, positions in _searches(self):
            is_new = (positions >= 0) & (ids[rows] < 0)
            ids[rows[is_new]] = known.ids[positions[is_new]]
            found_places[rows[is_new]] = known.places[positions[is_new]]
        rows = np.flatnonzero(ids >= 0)
        Links((Matches(rows, ids[rows], found_places[rows]).table(THIS_SHARD),)).write(output)


def _candidates(
    text: ComparedText, index: EvalIndex, is_exact: bool
) -> Iterator[tuple[Array, pa.Array]]:
    """Yield the numbers and the texts of the rows that may match whole, as folding is slow."""
    for block, columns in text.wholes(is_evaluation=False):
        rows = np.arange(block.start, block.stop)
        for texts in columns:
            if is_exact:
                yield rows, texts
            else:
                may_match = positions_in(index.invariants, fold_invariants(texts)) >= 0
                yield rows[may_match], texts.filter(may_match)


def _searches(task: FindOverlapTask) -> Iterator[tuple[Array, HashIndex, Array]]:
    """Yield some rows, a table, and each row's position in the table or -1.

    Whole texts come first, so that a row's record names a whole match before a part.
    """
    index = EvalIndex.read(task.index)
    for text in filter(None, (task.text, task.prepared)):
        for rows, _, hashes in _hashed(_candidates(text, index, task.is_exact), task.is_exact):
            yield rows, index.sentences, index.sentences.find(hashes)
    if len(index.runs.anchors):
        from corpusmill.cleaning.shingles import first_runs

        for text in filter(None, (task.text, task.edited)):
            for block, columns in text.blocks(with_system=True):  # which may quote a test
                rows = np.arange(block.start, block.stop)
                for texts in columns:
                    yield rows, index.runs.known, first_runs(texts, index.runs)
