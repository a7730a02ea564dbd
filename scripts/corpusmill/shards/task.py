"""A task: all that one output depends on, the code that makes it, and what that costs."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, Self

from corpusmill.models import Model
from corpusmill.shards.receipts import Findings

# The rules in workflow/rules/. Several stages may run under one.
SnakemakeRule = Literal[
    "hash_inputs", "concatenate", "preprocess", "clean", "score", "annotate", "fit", "deduplicate",
    "decide", "count", "train_tokenizer", "tokenize", "build_dictionary", "binarize", "filter",
    "inspect", "sort", "segment", "publish",
]  # fmt: skip


@dataclass(frozen=True)
class Cost:
    """What a cluster is asked for, by the text that a task is responsible for."""

    mb_per_minute: float = 1000  # about a tenth of a workstation's rate, for a busy file system
    memory: float = 4  # bytes for each byte of text, up to `held_mb` of it
    held_mb: float = 80
    max_threads: int = 1
    one_thread_mb: float = 64  # four times the text gets twice the threads, each with its memory
    shards: int = 8  # in one cluster job, since a shard alone takes less time than the queue


@dataclass(frozen=True)
class JobSetup:
    """What a job pays once, before the first of its tasks. It decides no output."""

    memory_mb: int = 0  # of a tokenizer or another model
    modules: tuple[str, ...] = ()  # slow to import, and needed for much text only
    worth_mb: int = 1  # the least text that is worth another job with this set-up
    # For a score, as its config asks.
    gpus: int = 0
    threads: int = 0
    minutes: int | None = None


class Task(Model):
    """A subclass is a stage. Its fields enter its key, and so does the code of its module."""

    rule: ClassVar[SnakemakeRule]
    cost: ClassVar[Cost] = Cost(shards=32)
    # A job checks each input against its checksums first. Of these fields' inputs the stage reads
    # only a small part, which checks itself, so that its reading does not grow with the corpus.
    read_in_part: ClassVar[frozenset[str]] = frozenset()
    # Whether its inputs often have a new key but the old content, as all verdicts do when a file
    # is added. It then takes the output of the earlier task.
    is_reusable: ClassVar[bool] = False

    def run(self, output: Path, threads: int) -> Findings | None:
        raise NotImplementedError

    def narrowed(self) -> Self:
        """Return the same work, with only the inputs that turn out to be needed for it."""
        return self
