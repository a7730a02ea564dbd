"""The rule `clean.dedup`: a row goes if an earlier one that is still in has the same text."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa

from corpusmill.arrays import text_hashes, to_numpy
from corpusmill.cleaning import characters
from corpusmill.matching.repeats import DISTINCT_KEYS, ItemKeys, plan_repeats
from corpusmill.models import Model
from corpusmill.rules.base import (
    Annotation,
    Decision,
    DropLinked,
    JudgingPlan,
    PlannedRule,
    RowTexts,
)
from corpusmill.shards.arrow import NamedColumn
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.verdicts import OpenShard
from loaders.format.columns import Array
from loaders.format.schema import SOURCE, TARGET

DUPLICATE = "duplicate"

_ODD = np.uint64(0x9E3779B97F4A7C15)


class Dedup(Model):
    match: Literal["exact", "loose"] = "exact"  # loose ignores case, spacing and punctuation
    side: Literal["both", "source", "target"] = "both"


class Duplicates(PlannedRule):
    setting: bool | Dedup = False

    key = "clean.dedup"
    reasons = {DUPLICATE: "An earlier row has the same text."}
    cure = "remove `clean.dedup`. Else check that no file is listed twice"
    note_on_samples = "Rows were compared within the sample only: a build finds more duplicates."

    @property
    def dedup(self) -> Dedup:
        return self.setting if isinstance(self.setting, Dedup) else Dedup()

    def key_that_needs_pairs(self) -> str | None:
        return None if self.dedup.side == "both" else f"{self.key}.side"

    def annotation(self) -> Annotation:
        return RowKeys(dedup=self.dedup)

    def plan(self, plan: JudgingPlan, shards: Sequence[DatasetShard]) -> None:
        train = [shard for shard in shards if shard.is_train]
        for shard in train:
            plan.decide(shard, DropRepeatsInShard())
        if len(train) > 1:
            keys = {shard.number: plan.verdicts(shard) for shard in train}
            links = plan_repeats(plan, keys, sum(shard.size for shard in train))
            for shard in train:
                plan.decide(shard, DropLinked(reason=DUPLICATE, links=links, shard=shard.number))


class RowKeys(Annotation):
    dedup: Dedup

    # uint64 [rows, 3]: a key's halves, and the place.
    column = NamedColumn[Array]("row_keys", Array)

    def annotate(self, read: RowTexts, prepared: RowTexts, places: Array) -> Array:
        if self.dedup.match == "exact":
            compared = prepared.hashes
        else:
            compared = [text_hashes(characters.folded(texts)) for texts in prepared.columns]
        targets = [x for x, role in zip(compared, prepared.roles, strict=True) if role == TARGET]
        if self.dedup.side == TARGET:
            compared = targets
        elif self.dedup.side == SOURCE:
            # Rows without a source repeat each other only by their targets.
            has_none = to_numpy(prepared.of_role(SOURCE).is_null())
            compared = [compared[prepared.roles.index(SOURCE)], targets[0] * has_none[:, None]]
        # Rows of other languages never repeat these.
        keys = text_hashes(pa.array([" ".join(prepared.langs)], pa.large_string()))
        for side in compared:
            keys = keys * _ODD + side
        return np.column_stack([keys, places.view(np.uint64)])


class DropRepeatsInShard(Decision):
    """It leaves the keys of the other rows, for the search across shards."""

    def decide(self, shard: OpenShard) -> None:
        rows = np.flatnonzero(shard.judged.stays)
        high, low, places = (column[rows] for column in shard.get(RowKeys.column).T)
        distinct, repeats = ItemKeys(high, low, rows, places.view(np.int64)).within_shard()
        shard.drop_matches(DUPLICATE, repeats)
        shard.put(DISTINCT_KEYS, distinct)
        shard.discard(RowKeys.column)
