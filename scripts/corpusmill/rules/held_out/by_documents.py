"""`holdout.by`: whole documents leave train, those whose names have the smallest hashes.

One tree counts the rows of those documents and chooses some. A second one lists their rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from corpusmill.arrays import joined_fields
from corpusmill.keys import Output
from corpusmill.models import Model
from corpusmill.rules.base import JudgingPlan
from corpusmill.rules.held_out.moving import (
    ContentHashes,
    DocumentField,
    HeldOutRows,
    HoldoutQuota,
    TrainRows,
)
from corpusmill.shards.arrow import ArrayFile
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.reduction import Branches, reduced
from corpusmill.shards.task import Task
from corpusmill.shards.verdicts import VERDICTS
from loaders.format.columns import Array


def plan_documents(
    plan: JudgingPlan, train: Sequence[DatasetShard], quotas: tuple[HoldoutQuota, ...], by: str
) -> str:
    """Return the output that has the `HeldOutRows`."""

    def shards_of(branches: Branches[DatasetShard]) -> tuple[TrainDocuments, ...]:
        return tuple(
            TrainDocuments(rows=TrainRows.of(plan, x), documents=DocumentField(read=x.read, by=by))
            for x in branches.items
        )

    def count(branches: Branches[DatasetShard]) -> str:
        task = CountDocumentsTask(
            shards=shards_of(branches), counted=branches.outputs, quotas=quotas
        )
        return plan.add(task, sum(shard.size for shard in branches.items))

    counted = reduced(train, lambda shard: shard.name, count)

    def take(branches: Branches[DatasetShard]) -> str:
        task = HoldOutDocumentsTask(
            shards=shards_of(branches), taken=branches.outputs, counted=counted, quotas=quotas
        )
        return plan.add(task, sum(shard.size for shard in branches.items))

    return reduced(train, lambda shard: shard.name, take)


class TrainDocuments(Model):
    rows: TrainRows
    documents: DocumentField

    def staying(self) -> tuple[Array, Array]:
        """Return the rows that are still in train, and the hash of each one's document."""
        rows = np.flatnonzero(VERDICTS.read(self.rows.verdicts).stays)
        return rows, self.documents.hashes(ContentHashes.column.read(self.rows.clean))[rows]


@dataclass(frozen=True)
class DocumentSizes(ArrayFile):
    """How many rows each group has of some documents. A document may be listed more than once."""

    group: Array
    hashes: Array
    rows: Array

    def of_groups(self, groups: Sequence[int]) -> tuple[Array, Array]:
        """Return the distinct hashes of these groups, ascending, and the rows of each."""
        is_own = np.isin(self.group, groups)
        hashes, positions = np.unique(self.hashes[is_own], return_inverse=True)
        return hashes, np.bincount(positions, self.rows[is_own]).astype(np.int64)


class CountDocumentsTask(Task):
    """It counts the rows of each group's first documents, which are enough for all quotas.

    A document that is among the first of all shards is so in each, and so its count is whole.
    """

    shards: tuple[TrainDocuments, ...]
    counted: tuple[Output, ...]
    quotas: tuple[HoldoutQuota, ...]

    rule = "fit"

    def run(self, output: Path, threads: int) -> None:
        enough = sum(quota.rows for quota in self.quotas)
        none = np.empty(0, np.int64)
        total = empty = DocumentSizes(none, np.empty(0, np.uint64), none)
        for part in self._parts():
            both, kept = _joined([total, part]), [empty]
            for group in np.unique(both.group).tolist():
                hashes, rows = (column[:enough] for column in both.of_groups([group]))
                kept.append(DocumentSizes(np.full(len(rows), group), hashes, rows))
            total = _joined(kept)
        total.write(output)

    def _parts(self) -> Iterator[DocumentSizes]:
        yield from map(DocumentSizes.read, self.counted)
        for shard in self.shards:
            rows, hashes = shard.staying()
            yield DocumentSizes(np.full(len(rows), shard.rows.group), hashes, np.ones_like(rows))


class HoldOutDocumentsTask(Task):
    """It lists the rows that some shards have of the chosen documents, or joins such lists."""

    shards: tuple[TrainDocuments, ...]
    taken: tuple[Output, ...]
    counted: Output
    quotas: tuple[HoldoutQuota, ...]

    rule = "fit"

    def run(self, output: Path, threads: int) -> None:
        chosen, parts = self._chosen(), list(map(HeldOutRows.read, self.taken))
        for shard in self.shards:
            rows, hashes = shard.staying()
            destinations = np.zeros(len(rows), np.uint8)
            # What one pair has chosen leaves the others too, so that no document is in two splits.
            for destination in {x.destination for x in self.quotas if shard.rows.group in x.groups}:
                destinations[np.isin(hashes, chosen[destination])] = destination
            moves = destinations > 0
            parts.append(shard.rows.held_out(rows[moves], destinations[moves]))
        HeldOutRows.joined(parts).write(output)

    def _chosen(self) -> dict[int, Array]:
        """Return the hashes of each destination's documents. Each quota takes enough of them."""
        sizes, chosen = DocumentSizes.read(self.counted), dict[int, Array]()
        for quota in self.quotas:
            hashes, rows = sizes.of_groups(quota.groups)
            earlier = (taken for other, taken in chosen.items() if other != quota.destination)
            is_free = ~np.isin(hashes, np.concatenate([hashes[:0], *earlier]))
            hashes, rows = hashes[is_free], rows[is_free]
            if rows.sum() < quota.rows:
                raise quota.refusal(f"{rows.sum():,} left in documents that no other split takes")
            hashes = hashes[: rows.cumsum().searchsorted(quota.rows) + 1]
            chosen[quota.destination] = np.union1d(chosen.get(quota.destination, hashes), hashes)
        return chosen


def _joined(parts: Sequence[DocumentSizes]) -> DocumentSizes:
    return DocumentSizes(*joined_fields(parts))
