"""An edit that needs more than one text at a time. See `loaders/text/edits/` for the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from corpusmill.keys import AnyOf
from corpusmill.models import Model
from corpusmill.shards.planned import DatasetShard, TaskPlan
from corpusmill.shards.text import TextShard
from loaders.format.schema import Role
from loaders.text.edits.base import Edit, TextEdit


@dataclass(frozen=True)
class EditedRows:
    """One block of a shard. Each sequence is by side."""

    columns: Sequence[pa.Array]  # after the earlier edits. A row that one has emptied is null
    langs: Sequence[str]
    roles: Sequence[Role]
    read: pa.RecordBatch  # the same rows as they were read, with their fields


Editor = Callable[[EditedRows], list[pa.Array]]


class ShardEdit(Model):
    """What an edit does to one shard, with all that it has found out about the others."""

    def editor(self) -> Editor:
        """Return a function that gets the shard's blocks in order, and so may keep state."""
        raise NotImplementedError


class EachText(ShardEdit):
    edit: AnyOf[TextEdit]

    def editor(self) -> Editor:
        def edit(rows: EditedRows) -> list[pa.Array]:
            sides = zip(rows.columns, rows.langs, rows.roles, strict=True)
            return [self.edit.apply_to_side(*side) for side in sides]

        return edit


class EditingPlan(TaskPlan, Protocol):
    def text(self, shard: DatasetShard) -> TextShard:
        """Return the shard's text after the edits so far."""


class PlannedEdit(Edit):
    """Its result must not depend on where the shards end, nor its memory on how many there are."""

    def plan(self, plan: EditingPlan, shards: Sequence[DatasetShard]) -> Sequence[ShardEdit]:
        """Add the tasks that look across these shards, and return an edit for each."""
        raise NotImplementedError
