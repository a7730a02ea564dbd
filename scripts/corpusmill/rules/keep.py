"""The rule `clean.keep`: conditions on fields and scores. Each name is also a reason."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from corpusmill.keys import AnyOf, Output
from corpusmill.matching.value_lists import ListKind, ValueList
from corpusmill.models import Model, Name, OneOrMore, Share, ShortOrLong, Text
from corpusmill.rules.base import CheckedFile, Decision, JudgingPlan, PlannedRule
from corpusmill.rules.top import TopRows, plan_top
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.scores import FieldValues
from corpusmill.shards.task import JobSetup, Task
from corpusmill.shards.verdicts import OpenShard
from loaders.format.conditions import meets
from loaders.format.schema import FieldType


def _number(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    if type(value) not in (int, float) or not -(2**63) <= value < 2**63:
        raise ValueError("write a number, without quotes or separators")
    return value


def _value(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, bool):
        raise ValueError("a field holds text or a number: put this in quotes")
    return value if isinstance(value, str) else _number(value, handler)


_Number = Annotated[int | float, WrapValidator(_number)]
_MEMORY_PER_BYTE = 12  # of a list's file, which may be compressed, while its hashes are sorted


class ListFile(Model):
    """A file with a value on each line."""

    file: Text | None = None
    hosts: Text | None = None  # the field is a URL, and a host stands for its subdomains too

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.file is None) == (self.hosts is None):
            raise ValueError("give either `file` or `hosts`")
        return self

    @property
    def path(self) -> str:
        return self.file or self.hosts or ""


_Values = ShortOrLong[OneOrMore[Annotated[str | int | float, WrapValidator(_value)]], ListFile]


class Condition(Model):
    """A row stays if all of these hold."""

    min: _Number | None = None
    max: _Number | None = None
    top: Annotated[Share, Field(gt=0)] | None = None
    one_of: _Values | None = Field(None, alias="in")
    not_in: _Values | None = None

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if all(value is None for _, value in self):
            raise ValueError("give `min`, `max`, `top`, `in` or `not_in`")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so no row could be kept")
        return self

    @property
    def list_files(self) -> dict[str, ListFile]:
        """They are by their keys, `in` and `not_in`."""
        given = {"in": self.one_of, "not_in": self.not_in}
        return {key: value for key, value in given.items() if isinstance(value, ListFile)}

    def misfit(self, type: FieldType) -> str | None:
        """Why it cannot judge a field of that type, and the cure."""
        given = (self.one_of, self.not_in)
        listed = [value for values in given if isinstance(values, tuple) for value in values]
        if type != "text" and any(file.hosts for file in self.list_files.values()):
            return "`hosts` needs a field of URLs, and this one is a number. Write {file: ...}"
        if type == "text" and (self.min, self.max, self.top) != (None, None, None):
            return "the field is text. Give it `type: number`, as in {from: ..., type: number}"
        for value in listed:
            if type == "text" and not isinstance(value, str):
                return f"the field is text. Put {value} in quotes, or give the field a `type`"
            if type != "text" and isinstance(value, str):
                return f"{value!r} is text, and the field is not. Write a number, without quotes"
        return None


class Keep(PlannedRule):
    setting: dict[Name, Condition] = Field(default_factory=dict)

    key = "clean.keep"
    is_per_corpus = True
    corpus_setting = dict[Name, Condition | None]  # a null turns the dataset's condition off

    @property
    def is_on(self) -> bool:
        return bool(self.setting)

    @classmethod
    def overridden(cls, setting: Any, by_corpus: Any) -> Any:
        return {name: condition for name, condition in (setting | by_corpus).items() if condition}

    @property
    def named_files(self) -> dict[str, str]:
        return {
            f"{self.key}.{name}.{key}": file.path
            for name, condition in self.setting.items()
            for key, file in condition.list_files.items()
        }

    def plan(self, plan: JudgingPlan, shards: Sequence[DatasetShard]) -> None:
        for _, group in groupby((x for x in shards if x.is_train), lambda shard: shard.group):
            train = list(group)
            known = {*train[0].schema.of_kind("field"), *train[0].scores}
            for name in sorted(self.setting.keys() & known):
                self._plan_condition(plan, train, name)

    def _plan_condition(self, plan: JudgingPlan, train: list[DatasetShard], name: str) -> None:
        condition = self.setting[name]
        values = {x: FieldValues(name=name, text=x.read, scores=x.scores.get(name)) for x in train}
        tops = plan_top(plan, values, condition.top) if condition.top else {}
        field, lists = train[0].schema.of_kind("field").get(name), {}
        for key, listed in condition.list_files.items():
            file = self.files[f"{self.key}.{name}.{key}"]
            kind: ListKind = "hosts" if listed.hosts else (field and field.type) or "number"
            setup = JobSetup(_MEMORY_PER_BYTE * file.bytes // 2**20)
            lists[key] = plan.add(HashListTask(file=file, kind=kind), file.bytes, setup=setup)
        for shard in train:
            failing = DropFailing(
                values=values[shard], condition=condition, lists=lists, top=tops.get(shard)
            )
            plan.decide(shard, failing)


class HashListTask(Task):
    """It reads a list once, so that each shard only maps its hashes."""

    file: AnyOf[CheckedFile]
    kind: ListKind

    rule = "fit"

    def run(self, output: Path, threads: int) -> None:
        ValueList.of_file(self.file.checked(), self.kind).write(output)


class DropFailing(Decision):
    values: FieldValues
    condition: Condition
    lists: dict[str, Output]  # for the condition's `list_files`
    top: TopRows | None

    names_matches = False

    def decide(self, shard: OpenShard) -> None:
        values = self.values.read()
        is_met = meets(values, self.condition.model_dump() | dict.fromkeys(self.lists))
        for key, file in self.lists.items():
            is_met &= ValueList.read(file).has(values) == (key == "in")
        if self.top:
            is_top = np.zeros_like(is_met)
            is_top[self.top.rows()] = True
            is_met &= is_top
        shard.judged.verdicts.drop(self.values.name, ~is_met)
