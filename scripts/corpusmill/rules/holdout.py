"""The rule `holdout`: the rows with the smallest content hashes leave train, and copies go."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import (
    Discriminator,
    Field,
    Tag,
)

from corpusmill.arrays import (
    positions_in,
)
from corpusmill.keys import Output
from corpusmill.models import (
    Count,
    Model,
    Name,
    OneOrMore,
    long_or_short,
)
from corpusmill.rules.base import (
    Annotation,
    Decision,
    JudgingPlan,
    PlannedRule,
    RowTexts,
    SettingError,
)
from corpusmill.shards.arrow import ArrayFile, NamedColumn
from corpusmill.shards.links import ROW_BITS, Matches, row_ids
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.reduction import Branches, reduced
from corpusmill.shards.task import Task
from corpusmill.shards.verdicts import VERDICTS, OpenShard
from loaders.errors import InputError
from loaders.format.columns import Array

HOLDOUT_DUPLICATE = "holdout_duplicate"

_READ, _PREPARED, _PLACE = range(3)  # the columns of `ContentHashes`


class Holdout(Model):
    rows: Count
    corpora: OneOrMore[Name] = ()  # by default, all
    per: Literal["pair", "corpus"] = "pair"


_Holdout = Annotated[
    Annotated[Count, Tag("short")] | Annotated[Holdout, Tag("long")], Discriminator(long_or_short)
]


Holdouts = Annotated[dict[Name, _Holdout], Field(max_length=100)]


class HoldOut(PlannedRule):
    setting: Holdouts = Field(default_factory=dict)

    key = "holdout"
    reasons = {HOLDOUT_DUPLICATE: "The row repeats one that holdout moved out of train."}
    cure = "lower `holdout`"
    note_on_samples = "`holdout` was left out, as it chooses from all rows."
    needs_all_rows = True  # it could take a whole sample, and make all others overlap with that

    @property
    def is_on(self) -> bool:
        return bool(self.setting)

    @property
    def by_split(self) -> dict[str, Holdout]:
        """They are in the order of their names, and so of their destinations."""
        given = sorted(self.setting.items())
        return {split: Holdout(rows=x) if isinstance(x, int) else x for split, x in given}

    def annotation(self) -> Annotation:
        return ContentHashes()

    def plan(self, plan: JudgingPlan, shards: Sequence[DatasetShard]) -> None:
        train = [shard for shard in shards if shard.is_train]
        quotas = tuple(self._quotas(train))

        def choose(branches: Branches[DatasetShard]) -> str:
            rows = (
                TrainRows(
                    number=x.number, group=x.group, clean=plan.clean(x), verdicts=plan.verdicts(x)
                )
                for x in branches.items
            )
            task = HoldOutTask(
                shards=tuple(rows),
                candidates=branches.outputs,
                is_root=branches.is_root,
                quotas=quotas,
            )
            return plan.add(task, sum(shard.size for shard in branches.items))

        plan.fitted[self.key] = held_out = reduced(train, lambda shard: shard.name, choose)
        for shard in train:
            plan.decide(shard, MoveHeldOut(held_out=held_out, shard=shard.number))

    def _quotas(self, train: Sequence[DatasetShard]) -> Iterator["HoldoutQuota"]:
        groups = {shard.group: shard for shard in train}
        for destination, (split, holdout) in enumerate(self.by_split.items(), 1):
            for corpus in holdout.corpora or [None]:
                if all(corpus not in (None, shard.corpus) for shard in groups.values()):
                    where = f"the corpus {corpus!r}. Name another." if corpus else "some corpus."
                    raise SettingError(f"holdout.{split} needs a split `train` in {where}")
            givers: dict[tuple[tuple[str, ...], tuple[str, ...]], list[int]] = {}
            for group, shard in groups.items():
                if not holdout.corpora or shard.corpus in holdout.corpora:
                    corpora = (shard.corpus,) if holdout.per == "corpus" else holdout.corpora
                    givers.setdefault((shard.langs, corpora), []).append(group)
            for (langs, corpora), numbers in givers.items():
                yield HoldoutQuota(
                    split=split,
                    destination=destination,
                    rows=holdout.rows,
                    langs=langs,
                    corpora=corpora,
                    groups=tuple(numbers),
                )


class ContentHashes(Annotation):
    # uint64 [rows, 3]: a hash of the row as read, one of it as prepared, and its place.
    column = NamedColumn[Array]("content_hashes", Array)

    def annotate(self, read: RowTexts, prepared: RowTexts, places: Array) -> Array:
        hashes = read.content_hashes, prepared.content_hashes
        return np.column_stack([*hashes, places.view(np.uint64)])


@dataclass(frozen=True)
class HeldOutRows(ArrayFile):
    """The rows that leave train, or the candidates of some shards."""

    contents: Array  # their rows of `ContentHashes`
    ids: Array
    group: Array
    destination: Array  # uint8; 0 for a candidate

    def __getitem__(self, rows: Array) -> "HeldOutRows":
        return HeldOutRows(*(column[rows] for column in vars(self).values()))

    def in_shard(self, shard: int) -> tuple[Array, Array]:
        """Return that shard's rows, and their destinations."""
        is_own = self.ids >> ROW_BITS == shard
        return self.ids[is_own] - (shard << ROW_BITS), self.destination[is_own]


class TrainRows(Model):
    number: int
    group: int
    clean: Output
    verdicts: Output


class HoldoutQuota(Model):
    """The rows that one split wants of one pair, from some groups."""

    split: str
    destination: int
    rows: int
    langs: tuple[str, ...]
    corpora: tuple[str, ...]  # if not all
    groups: tuple[int, ...]


class HoldOutTask(Task):
    """The root of the tree chooses the rows, and the others find the candidates of some shards."""

    shards: tuple[TrainRows, ...]
    candidates: tuple[Output, ...]
    is_root: bool
    quotas: tuple[HoldoutQuota, ...]

    rule = "fit"

    def run(self, output: Path, threads: int) -> None:
        enough, parts = sum(quota.rows for quota in self.quotas), list[HeldOutRows]()
        for part in self._parts(enough):
            parts = [_smallest([*parts, part], enough)]
        (self._chosen(parts[0]) if self.is_root else parts[0]).write(output)

    def _parts(self, enough: int) -> Iterator[HeldOutRows]:
        """Yield candidates in the order of the shards."""
        yield from map(HeldOutRows.read, self.candidates)
        for shard in self.shards:
            contents = ContentHashes.column.read(shard.clean)
            rows = np.flatnonzero(VERDICTS.read(shard.verdicts).stays)
            rows = rows[np.unique(contents[rows, _READ], return_index=True)[1][:enough]]
            group, destination = np.full(len(rows), shard.group), np.zeros(len(rows), np.uint8)
            yield HeldOutRows(contents[rows], row_ids(shard.number, rows), group, destination)

    def _chosen(self, candidates: HeldOutRows) -> HeldOutRows:
        hashes, destinations = candidates.contents[:, _READ], candidates.destination.copy()
        taken: dict[tuple[str, ...], Array] = {}  # by pair
        for quota in self.quotas:
            earlier = hashes[
                (destinations > 0) & (destinations < quota.destination)
            ]  # any direction
            of_pair = taken.get(quota.langs, hashes[:0])
            is_free = ~np.isin(hashes, np.concatenate([earlier, of_pair]))
            free = np.flatnonzero(is_free & np.isin(candidates.group, quota.groups))
            free = free[np.unique(hashes[free], return_index=True)[1][: quota.rows]]
            if len(free) < quota.rows:
                where = f" in {', '.join(quota.corpora)}" if quota.corpora else ""
                languages = "-".join(dict.fromkeys(quota.langs))
                raise InputError(
                    f"holdout.{quota.split} asks for {quota.rows:,} rows of {languages}"
                    f"{where}, but train has only {len(free):,} distinct ones left. Lower it."
                )
            destinations[free], taken[quota.langs] = quota.destination, np.r_[of_pair, hashes[free]]
        return replace(candidates, destination=destinations)[destinations > 0]


def _smallest(parts: list[HeldOutRows], enough: int) -> HeldOutRows:
    """Keep enough of each group's smallest distinct hashes, ascending, where each first stands."""
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    both, kept = HeldOutRows(*map(np.concatenate, columns)), [np.empty(0, np.int64)]
    for group in np.unique(both.group):
        rows = np.flatnonzero(both.group == group)
        kept.append(rows[np.unique(both.contents[rows, _READ], return_index=True)[1][:enough]])
    return both[np.concatenate(kept)]


class MoveHeldOut(Decision):
    held_out: Output
    shard: int

    def decide(self, shard: OpenShard) -> None:
        held, contents = HeldOutRows.read(self.held_out), shard.get(ContentHashes.column)
        rows, destinations = held.in_shard(self.shard)
        shard.judged.destination[rows] = destinations
        for text in (_READ, _PREPARED):
            ordered = held[np.lexsort((held.ids, held.contents[:, text]))]
            at = positions_in(ordered.contents[:, text].copy(), contents[:, text])
            copied = ordered[at[at >= 0]]
            copies = Matches(
                np.flatnonzero(at >= 0), copied.ids, copied.contents[:, _PLACE].astype(np.int64)
            )
            shard.drop_matches(HOLDOUT_DUPLICATE, copies)
