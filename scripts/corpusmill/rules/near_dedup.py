"""The rule `clean.near_dedup`: of each cluster of rows with alike MinHash signatures, one stays."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field

from corpusmill.arrays import order_of_hashes, text_hashes
from corpusmill.cleaning.signatures import WORDS, band_keys, band_size, combined, signatures
from corpusmill.cleaning.verdicts import NEAR_DUPLICATE
from corpusmill.keys import Output
from corpusmill.matching.bands import MatchTask, SignedShard
from corpusmill.matching.clusters import plan_clusters
from corpusmill.models import Count, Model, Share, Switch
from corpusmill.rules.base import DropLinked, JudgingPlan, PlannedRule
from corpusmill.rules.dedup import Duplicates
from corpusmill.shards.compared import ComparedText
from corpusmill.shards.links import places
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.sorted_table import SortedTable
from corpusmill.shards.task import Cost, JobSetup, Task
from corpusmill.shards.text import TextShard
from corpusmill.shards.verdicts import VERDICTS

SHARDS_PER_MATCH = 16

_BLOCK_ROWS = 2048  # their minima fit in the processor's cache
_KERNELS = JobSetup(200, worth_mb=8)


class NearDedup(Model):
    threshold: Annotated[Share, Field(ge=0.5)] = 0.8  # of the Jaccard index
    n: Annotated[Count, Field(le=50)] = 5


class NearDuplicates(PlannedRule):
    setting: Switch[NearDedup] = False

    key = "clean.near_dedup"
    reasons = {NEAR_DUPLICATE: "An earlier row has nearly the same text."}
    cure = "relax `clean.near_dedup`"
    note_on_samples = Duplicates.note_on_samples

    def plan(self, plan: JudgingPlan, shards: Sequence[DatasetShard]) -> None:
        near = self.setting if isinstance(self.setting, NearDedup) else NearDedup()
        train, signed = [shard for shard in shards if shard.is_train], {}
        for shard in train:
            task = SignTask(
                text=shard.read,
                langs=shard.langs,
                prepared=ComparedText.of(shard, shard.prepared),
                verdicts=plan.verdicts(shard),
                n=near.n,
                band_size=band_size(near.threshold),
            )
            signed[shard.number] = plan.add(task, shard.size, setup=_KERNELS)
        count, size = math.ceil(len(train) / SHARDS_PER_MATCH), sum(shard.size for shard in train)
        links = [
            plan.add(
                MatchTask(shards=signed, threshold=near.threshold, index=index, count=count),
                size // count,
            )
            for index in range(count)
        ]
        for shard, file in plan_clusters(plan, train, links).items():
            plan.decide(shard, DropLinked(reason=NEAR_DUPLICATE, links=(file,), shard=shard.number))


class SignTask(Task):
    """It gives each row of a shard that is still in a signature, and the keys of its bands."""

    text: TextShard  # as read
    langs: tuple[str, ...]  # by side
    prepared: ComparedText  # after the hook
    verdicts: Output
    n: int
    band_size: int

    rule = "annotate"
    cost = Cost(100, 24, held_mb=math.inf)  # short rows take 600 bytes each
    is_reusable = True

    def run(self, output: Path, threads: int) -> None:
        from corpusmill.cleaning.shingles import sketches

        # Rows of other languages are never copies of these.
        salt = text_hashes(pa.array([" ".join(self.langs)], pa.large_string()))[0, 0]
        stays, every = VERDICTS.read(self.verdicts).stays, places(self.text.read())
        records = np.empty((stays.sum(), WORDS + 3), np.uint64)
        bands, wholes = np.empty((len(records), 8 * WORDS // self.band_size), np.uint64), []
        count = 0
        sides = np.argsort(self.langs, kind="stable")  # so that both directions keep the same rows
        for block, columns in self.prepared.blocks():
            kept = np.flatnonzero(stays[block])
            for rows in np.split(kept, range(_BLOCK_ROWS, len(kept), _BLOCK_ROWS)):
                minima, has_words = sketches([columns[side].take(rows) for side in sides], self.n)
                minima, rows = minima[has_words], block.start + rows[has_words]
                span = slice(count, count + len(rows))
                count = span.stop
                records[span] = SignedShard.records_of(signatures(minima), rows, every[rows])
                bands[span] = band_keys(minima, self.band_size, salt)
                wholes.append(combined(minima.view(np.uint64), salt))
        # The whole signature is a band too. A row that repeats one needs no other band, as in those
        # it would fare as the first row with that signature does.
        whole = np.concatenate([np.empty(0, np.uint64), *wholes])
        firsts = np.unique(whole, return_index=True)[1].astype(np.uint32)
        keys = np.concatenate([whole, bands[firsts].ravel()])
        numbers = np.concatenate([np.arange(count, dtype=np.uint32), firsts.repeat(bands.shape[1])])
        order = order_of_hashes(keys)
        SignedShard(SortedTable.of(keys[order], numbers[order]), records[:count]).write(output)
