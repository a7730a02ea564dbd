"""The rule `holdout`: some rows leave train for another split, and their copies are dropped."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from corpusmill.models import Count, Model, Name, OneOrMore, ShortOrLong, Text
from corpusmill.rules.base import Annotation, JudgingPlan, PlannedRule, SettingError
from corpusmill.rules.held_out.by_documents import plan_documents
from corpusmill.rules.held_out.by_reference import (
    HOLDOUT_DOCUMENT,
    DropRestOfDocuments,
    SplitOfArtifact,
    plan_reference,
)
from corpusmill.rules.held_out.by_rows import plan_rows
from corpusmill.rules.held_out.moving import (
    HOLDOUT_DUPLICATE,
    ContentHashes,
    DocumentField,
    HoldoutQuota,
    MoveHeldOut,
)
from corpusmill.shards.planned import DatasetShard


class Holdout(Model):
    rows: Count | None = None
    corpora: OneOrMore[Name] = ()  # by default, all
    per: Literal["pair", "corpus"] = "pair"
    by: Name | None = None  # a field, each of whose values is a document
    reference: Text | None = Field(default=None, alias="from")

    @model_validator(mode="after")
    def _chooses_in_one_way(self) -> Self:
        if not (self.rows or self.reference):
            raise ValueError("give `rows`, or `from` to take the rows of another artifact")
        if self.reference and (self.rows or self.corpora or self.per != "pair"):
            raise ValueError("`from` decides the rows: delete `rows`, `corpora` and `per`")
        return self


Holdouts = Annotated[dict[Name, ShortOrLong[Count, Holdout]], Field(max_length=100)]


class HoldOut(PlannedRule):
    setting: Holdouts = Field(default_factory=dict)

    key = "holdout"
    reasons = {
        HOLDOUT_DUPLICATE: "The row repeats one that holdout moved out of train.",
        HOLDOUT_DOCUMENT: "The row's document is held out, by an artifact that lacks this row.",
    }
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
        """Other artifacts' rows go first, then documents, and then single rows of what is left."""
        train, holdouts = [shard for shard in shards if shard.is_train], self.by_split
        for split, holdout in holdouts.items():
            for corpus in holdout.corpora or [None]:
                if all(corpus not in (None, shard.corpus) for shard in train):
                    where = f"the corpus {corpus!r}. Name another." if corpus else "some corpus."
                    raise SettingError(f"holdout.{split} needs a split `train` in {where}")
            if holdout.reference:
                self._take_from_artifact(plan, shards, split)
        for field in sorted({x.by for x in holdouts.values() if x.by and x.rows}):
            quotas = tuple(self._quotas(train, field))
            self._move(plan, train, plan_documents(plan, train, quotas, field))
        if quotas := tuple(self._quotas(train, None)):
            self._move(plan, train, plan_rows(plan, train, quotas))

    def _move(self, plan: JudgingPlan, train: Sequence[DatasetShard], held_out: str) -> None:
        plan.fitted.setdefault(self.key, []).append(held_out)
        for shard in train:
            plan.decide(shard, MoveHeldOut(held_out=held_out, shard=shard.number))

    def _take_from_artifact(
        self, plan: JudgingPlan, shards: Sequence[DatasetShard], split: str
    ) -> None:
        holdout, train = self.by_split[split], [shard for shard in shards if shard.is_train]
        if (manifest := plan.resource(f"{self.key}.{split}")) is None:
            return  # a preview does not wait for another build
        reference = SplitOfArtifact(
            manifest=manifest,
            split=split,
            destination=list(self.by_split).index(split) + 1,
            langs=tuple(dict.fromkeys(shard.langs for shard in shards)),
        )
        reference.check(str(holdout.reference))
        by = holdout.by or reference.documents_field()
        searched = [shard for shard in shards if shard.is_train or shard.split == split]
        held_out = plan_reference(plan, searched, reference, by)
        self._move(plan, train, held_out)
        if by:
            corpora = {shard.group: shard.corpus for shard in train}
            for shard in train:
                groups = tuple(x for x, corpus in corpora.items() if corpus == shard.corpus)
                documents = DocumentField(read=shard.read, by=by)
                rest = DropRestOfDocuments(held_out=held_out, documents=documents, groups=groups)
                plan.decide(shard, rest)

    def _quotas(self, train: Sequence[DatasetShard], by: str | None) -> Iterator[HoldoutQuota]:
        """Yield those of the splits that take documents of this field, or single rows."""
        groups = {shard.group: shard for shard in train}
        for destination, (split, holdout) in enumerate(self.by_split.items(), 1):
            if not holdout.rows or holdout.by != by:
                continue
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
