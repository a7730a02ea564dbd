"""Collecting jobs. Two with one key are one job, even across datasets."""

from dataclasses import dataclass, field

from corpusmill.config.base import Model
from corpusmill.keys import key_and_inputs
from corpusmill.planning.code import code_key
from corpusmill.planning.plan import Job

# Rules whose jobs follow each other within a shard share a cluster job.
_GROUPS = {"describe": "concatenate", "preprocess": "clean", "binarize": "filter"}


@dataclass
class Jobs:
    tasks: dict[str, tuple[Job, Model]] = field(default_factory=dict)  # by output

    def add(
        self, rule: str, task: Model, size: int, after: tuple[str, ...] = (), group: str = ""
    ) -> str:
        """Return the job's output. It waits for `after` too, though they are not in its key."""
        key, inputs = key_and_inputs(task, code_key(rule))
        inputs = tuple(dict.fromkeys(inputs + after))
        job = Job(rule, key, inputs, size, group or _GROUPS.get(rule, rule))
        self.tasks.setdefault(job.output, (job, task))
        return job.output
