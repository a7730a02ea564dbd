"""The score `alignment`, for the corpora whose `clean.keep` has a condition on it.

Its model, which is in `cleaning/alignment.py`, is learnt from the pairs with the smallest hashes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import lengths, normalized, text_hashes, to_ragged, to_strings
from corpusmill.keys import Output
from corpusmill.models import Model
from corpusmill.rules.base import JudgingPlan
from corpusmill.rules.keep import Keep
from corpusmill.shards.arrow import ArrayFile, NamedColumn, write_columns
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.reduction import Branches, reduced
from corpusmill.shards.scores import write_scores
from corpusmill.shards.task import Cost, JobSetup, Task
from corpusmill.shards.text import TextShard
from loaders.format.columns import Array, Ragged
from loaders.format.schema import ALIGNMENT, SOURCE, TARGET
from loaders.text.engines import NormalForm

_MOST_PAIR_BYTES = 2**16  # a longer pair would take the room of hundreds
_SETUP = JobSetup(600)
_MODEL = "model"  # the name of its column

_Pairs = tuple[Array, list[pa.Array]]  # hashes, and sides


class Alignment(Keep):
    """It only scores. `Keep`, which comes after it, decides."""

    reasons = {
        ALIGNMENT: "The sides are less likely to translate each other than clean.keep allows."
    }
    roles = (SOURCE, TARGET)
    scores = (ALIGNMENT,)

    @property
    def is_on(self) -> bool:
        return ALIGNMENT in self.setting

    def key_that_needs_pairs(self) -> str:
        return f"{self.key}.{ALIGNMENT}"

    def plan(self, plan: JudgingPlan, shards: Sequence[DatasetShard]) -> None:
        def learn(branches: Branches[DatasetShard]) -> str:
            pairs = tuple(map(PairShard.of, branches.items))
            task = LearnAlignmentTask(
                shards=pairs, samples=branches.outputs, is_root=branches.is_root
            )
            return plan.add(task, sum(shard.size for shard in branches.items), setup=_SETUP)

        for _, run in groupby(shards, lambda shard: shard.group):
            group = list(run)
            if train := [shard for shard in group if shard.is_train]:
                model = reduced(train, lambda shard: shard.name, learn)
                for shard in group:
                    task = AlignTask(pairs=PairShard.of(shard), model=model)
                    shard.scores[ALIGNMENT] = plan.add(task, shard.size, setup=_SETUP)


class PairShard(Model):
    read: TextShard
    prepared: TextShard
    normalize: NormalForm | None

    @classmethod
    def of(cls, shard: DatasetShard) -> "PairShard":
        roles = shard.schema.roles
        read, prepared = (x.with_roles(roles, SOURCE, TARGET) for x in (shard.read, shard.prepared))
        if prepared == read:  # both directions then share their tasks
            read = prepared = read.model_copy(update={"columns": tuple(sorted(read.columns))})
        return cls(read=read, prepared=prepared, normalize=shard.normalize)

    def blocks(self) -> Iterator[list[pa.Array]]:
        """A pair whose source the hook has left out is judged as it was read."""
        for (_, read), (_, sides) in zip(self.read.blocks(), self.prepared.blocks(), strict=True):
            if sides[0].null_count:
                as_read = pc.and_(sides[0].is_null(), sides[1].is_valid())
                sides = [pc.if_else(as_read, *both) for both in zip(read, sides, strict=True)]
            yield [normalized(column, self.normalize) for column in sides]


@dataclass(frozen=True)
class PairSample(ArrayFile):
    """Distinct pairs, by rising hash."""

    hashes: Array  # uint64
    sides: tuple[Ragged, ...]  # UTF-8
    limit: int  # the hash of the first pair that had no room. No later one is taken


class LearnAlignmentTask(Task):
    """The root of the tree learns the model, and the others find the sample of some shards."""

    shards: tuple[PairShard, ...]
    samples: tuple[Output, ...]
    is_root: bool

    rule = "fit"
    cost = Cost(200, 2)

    def run(self, output: Path, threads: int) -> None:
        from corpusmill.cleaning.alignment import SAMPLE_BYTES, SAMPLE_ROWS, learn

        samples = list(map(PairSample.read, self.samples))
        limit = np.uint64(min((sample.limit for sample in samples), default=2**64 - 1))

        def smallest(parts: list[_Pairs]) -> _Pairs:
            nonlocal limit
            hashes, rows = np.unique(np.concatenate([keys for keys, _ in parts]), return_index=True)
            sides = [pa.concat_arrays([texts[n] for _, texts in parts]).take(rows) for n in (0, 1)]
            sizes = (lengths(sides[0]) + lengths(sides[1])).cumsum()
            count = min(SAMPLE_ROWS, int(sizes.searchsorted(SAMPLE_BYTES, "right")))
            limit = hashes[count] if count < len(hashes) else limit
            return hashes[:count], [side[:count] for side in sides]

        parts, size = [(np.empty(0, np.uint64), [pa.array([], pa.large_string())] * 2)], 0
        for hashes, sides in _pairs(self, samples):
            rows = np.flatnonzero(hashes < limit)
            parts.append((hashes[rows], [side.take(rows) for side in sides]))
            if (size := size + sum(side.nbytes for side in parts[-1][1])) > SAMPLE_BYTES:
                parts, size = [smallest(parts)], 0
        hashes, sides = smallest(parts)
        if self.is_root:
            write_columns(output, {_MODEL: learn(*sides)})
        else:
            PairSample(hashes, tuple(map(to_ragged, sides)), int(limit)).write(output)


def _pairs(task: LearnAlignmentTask, samples: list[PairSample]) -> Iterator[_Pairs]:
    yield from ((sample.hashes, list(map(to_strings, sample.sides))) for sample in samples)
    for source, target in (block for shard in task.shards for block in shard.blocks()):
        sizes = lengths(source), lengths(target)
        rows = np.flatnonzero(np.all(sizes, 0) & (sum(sizes) <= _MOST_PAIR_BYTES))
        sides = [source.take(rows), target.take(rows)]
        yield text_hashes(sides[0])[:, 0] ^ text_hashes(sides[1])[:, 1], sides


class AlignTask(Task):
    pairs: PairShard
    model: Output

    rule = "score"
    cost = Cost(20, 2)

    def run(self, output: Path, threads: int) -> None:
        from corpusmill.cleaning.alignment import AlignmentModel

        model = NamedColumn[AlignmentModel](_MODEL, AlignmentModel).read(self.model)
        write_scores(output, (model.score(*sides) for sides in self.pairs.blocks()))
