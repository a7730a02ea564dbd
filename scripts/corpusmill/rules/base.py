"""What a rule is. CONTRIBUTING.md shows one.

A `TextRule` judges each row by its own text, and a `TokenRule` by its counts of tokens. A
`PlannedRule` needs more than one row at a time, and works in up to three steps. It annotates each
shard, fits something over all shards, and decides on each shard.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from corpusmill.arrays import text_hashes
from corpusmill.keys import AnyOf, PartlyRead
from corpusmill.models import Model
from corpusmill.shards.arrow import NamedColumn
from corpusmill.shards.links import read_matches
from corpusmill.shards.planned import DatasetShard, TaskPlan
from corpusmill.shards.verdicts import OpenShard
from loaders.format.columns import Array
from loaders.format.schema import Role, Schema

# By reason, in the order of trying: bool [rows], which is true where a row fails.
Failures = Mapping[str, Array]


class SettingError(ValueError):
    """A rule cannot be planned as it is set. The message starts with its key."""


class CheckedFile(Protocol):
    """A file that a setting names. Its digest enters the key of each task that has it."""

    @property
    def bytes(self) -> int: ...

    def checked(self) -> Path:
        """Return its path, once it is sure that the file still has that digest."""


class Rule(Model):
    """A rule with its setting. A subclass gives `setting` the type and default of its key."""

    setting: Any = True
    files: dict[str, AnyOf[CheckedFile]] = Field(default_factory=dict)  # its `named_files`, found

    key: ClassVar[str] = ""  # such as clean.min_chars. A rule without one is always on
    reasons: ClassVar[Mapping[str, str]] = {}  # each with the sentence that people are shown
    cure: ClassVar[str] = "relax that rule"  # it ends the warning that the rule drops many rows
    cure_for_no_rows: ClassVar[str] = ""  # a sentence for the refusal of a split that it empties
    roles: ClassVar[tuple[Role, ...]] = ()  # it passes over rows that lack a side with one of these
    is_per_corpus: ClassVar[bool] = False  # a corpus's own `clean` may have the key too
    corpus_setting: ClassVar[Any] = None  # the type of the key there, if that is another
    scores: ClassVar[tuple[str, ...]] = ()  # the columns of numbers that it adds to each row
    note_on_samples: ClassVar[str] = ""  # what a preview of only some rows must say
    needs_all_rows: ClassVar[bool] = False  # such a preview leaves it out

    @property
    def is_on(self) -> bool:
        return self.setting is not None and self.setting is not False

    @classmethod
    def judges(cls, schema: Schema) -> bool:
        """Return whether it is for this kind of row."""
        return set(cls.roles) <= set(schema.roles)

    @classmethod
    def overridden(cls, setting: Any, by_corpus: Any) -> Any:
        """Return the setting for a corpus that has the key too."""
        return by_corpus

    def check(self, rules: Sequence["Rule"]) -> None:
        """Raise ValueError if it contradicts another of the rules that are on."""

    def key_that_needs_pairs(self) -> str | None:
        """Return the key that is refused in a dataset whose rows are no pairs."""
        return None

    def key_that_needs_sources(self) -> str | None:
        """Return the key that is refused where a hook leaves out the sources of pairs."""
        return self.key_that_needs_pairs()

    @property
    def named_files(self) -> dict[str, str]:
        """These are the paths in its setting, by config key. The recipe records their digests."""
        return {}

    @property
    def compared_corpora(self) -> tuple[str, ...]:
        """It reads the evaluation splits of these, whether or not the dataset has them."""
        return ()


@dataclass(frozen=True)
class RowTexts:
    """Some rows. Each sequence is by side. A null is a source that the hook has left out."""

    columns: Sequence[pa.Array]
    langs: Sequence[str]
    roles: Sequence[Role]

    def __len__(self) -> int:
        return len(self.columns[0])

    def of_role(self, role: Role) -> pa.Array:
        """Of a preference's two targets, this is the chosen one."""
        return self.columns[self.roles.index(role)]

    def take(self, rows: Array) -> "RowTexts":
        return replace(self, columns=[column.take(rows) for column in self.columns])

    def any_side(self, masks: Iterable[pa.Array]) -> Array:
        """Return bool [rows]: where any of these masks is true. A null is not."""
        found = np.zeros(len(self), bool)
        for mask in masks:
            rows: Array = np.from_dlpack(pc.indices_nonzero(mask))  # to_numpy would import pandas
            found[rows] = True
        return found

    @cached_property
    def hashes(self) -> list[Array]:
        """Each side's are uint64 [rows, 2]."""
        return [text_hashes(column) for column in self.columns]

    @cached_property
    def content_hashes(self) -> Array:
        """uint64 [rows]. It is a sum, and so does not depend on the direction of a pair."""
        return np.asarray(np.sum([side[:, 1] for side in self.hashes], 0, np.uint64))


class TextRule(Rule):
    is_per_corpus = True
    memory_mb: ClassVar[int] = 0  # of a model that it loads
    takes_json: ClassVar[bool] = False  # it gets a conversation whole, not what that says

    def judge(self, rows: RowTexts) -> Failures:
        """It gets only rows that no earlier rule has dropped, and what a conversation says."""
        raise NotImplementedError


@dataclass(frozen=True)
class TokenCounts:
    """A shard's rows. Each array is [sides, rows]."""

    lengths: Array  # int64, with the tags; MISSING where a side is null
    unknown: Array  # int64
    is_empty: Array  # bool: the side has no token but its tags


class TokenRule(Rule):
    def judge(self, counts: TokenCounts) -> Failures:
        raise NotImplementedError


class Annotation(Model):
    """Numbers for each row of train, which `clean` takes while it has the text at hand."""

    column: ClassVar[NamedColumn[Array]]

    def annotate(self, read: RowTexts, prepared: RowTexts, places: Array) -> Array:
        """Return an array whose first axis is the rows. Both texts are normalized."""
        raise NotImplementedError


class Decision(Model):
    """What a rule does to the verdicts of one shard."""

    names_matches: ClassVar[bool] = True  # it calls `drop_matches`

    def decide(self, shard: OpenShard) -> None:
        raise NotImplementedError


class DropLinked(Decision):
    """The decision of every rule that finds copies: each row that has a link goes."""

    reason: str
    links: tuple[PartlyRead, ...]
    shard: int  # its number in those files

    def decide(self, shard: OpenShard) -> None:
        shard.drop_matches(self.reason, read_matches(self.links, self.shard))


class JudgingPlan(TaskPlan, Protocol):
    compared: Sequence[DatasetShard]  # of the rules' `compared_corpora`
    fitted: dict[str, list[str]]  # by a rule's key: outputs of its own that later rules may read

    def clean(self, shard: DatasetShard) -> str:
        """Return the output that has the shard's annotations."""

    def verdicts(self, shard: DatasetShard) -> str:
        """Return the output that has the shard's verdicts after all decisions so far."""

    def decide(self, shard: DatasetShard, decision: Decision) -> None:
        """Decisions that follow each other share a task, until someone asks for the verdicts."""

    def resource(self, key: str) -> CheckedFile | None:
        """Return the file that the recipe has under this config key."""

    def file_names(self, shard: DatasetShard) -> tuple[str, ...]:
        """Return the digest and any member's name of each file that the shard's rows count."""

    def shard_starts(self) -> str:
        """Return the output that has `ShardStarts`, by which a row's line in its file is known."""

    def count_overlap(self, shard: DatasetShard, links: str) -> None:
        """Have the shard's account count the rows of these links, dropped or not."""


class PlannedRule(Rule):
    def annotation(self) -> Annotation | None:
        return None

    def plan(self, plan: JudgingPlan, shards: Sequence[DatasetShard]) -> None:
        """Add its tasks and decisions. `shards` are those of all splits that have this setting."""
        raise NotImplementedError
