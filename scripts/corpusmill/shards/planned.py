"""A shard and a plan, as a rule or an edit sees them when it adds its own tasks."""

from dataclasses import dataclass, field
from typing import Protocol

from corpusmill.models import TRAIN
from corpusmill.shards.task import JobSetup, Task
from corpusmill.shards.text import TextShard
from loaders.format.schema import Schema
from loaders.text.engines import NormalForm


@dataclass(eq=False)
class DatasetShard:
    number: int  # the first part of its rows' ids
    group: int
    corpus: str
    split: str
    size: int  # about how many bytes of text it has
    schema: Schema  # with the fields of its own corpus
    langs: tuple[str, ...]  # by side
    normalize: NormalForm | None
    read: TextShard  # a column for each side, as read
    edited: TextShard  # the same after the edits
    prepared: TextShard  # and after the hook
    is_stored: bool = True  # or else train is only compared with it
    scores: dict[str, str] = field(default_factory=dict)  # outputs, by name

    @property
    def is_train(self) -> bool:
        return self.split == TRAIN

    @property
    def name(self) -> str:
        """It changes only with the shard's own text."""
        return f"{self.read.file} {self.read.index}"


class TaskPlan(Protocol):
    def add(self, task: Task, size: int, *, setup: JobSetup | None = None) -> str:
        """Return the task's output. `size` is the bytes of text that it is responsible for."""
