"""A plan: every task of a build, and which of them must run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from corpusmill.files import names_in
from corpusmill.shards.receipts import findings_of, warnings_of
from corpusmill.shards.task import Cost, JobSetup, Task
from corpusmill.shards.version import version_in

LOGS = "logs"
DOWNLOADS = "downloads"


@dataclass(frozen=True)
class PlannedTask:
    """One call of a stage, which writes one output."""

    rule: str  # Snakemake's
    stage: str  # the path of its class
    key: str
    inputs: tuple[str, ...]  # other tasks' outputs
    size: int  # about how many bytes of text it is responsible for
    after: tuple[str, ...] = ()  # outputs that it waits for, but does not read
    setup: JobSetup = field(default_factory=JobSetup)
    cost: Cost = field(default_factory=Cost)
    affinity: str = ""  # tasks that agree in this gain from sharing a process
    hook: str = ""  # the path of the user's code that it runs
    code: str = ""  # the digest of our code and libraries that is in its key

    @property
    def output(self) -> str:
        return f"{self.rule}/{self.key}"

    @property
    def log(self) -> str:
        """This is the log of the job that starts with this task."""
        return f"{LOGS}/{self.rule}/{self.key}.log"


@dataclass(frozen=True)
class BuildPlan:
    work: Path
    store: Path
    shard_bytes: float
    tasks: tuple[PlannedTask, ...]  # each after its inputs
    stale: frozenset[str]  # the outputs that must be made
    targets: dict[str, str]  # by dataset: the output that holds its version
    arguments: Mapping[str, Task]  # by key: what the stage is told
    waiting: tuple[str, ...] = ()  # datasets that can be planned only once this plan has run

    def pending(self) -> list[PlannedTask]:
        """The tasks that a build would run."""
        return [task for task in self.tasks if task.output in self.stale]

    def artifacts(self) -> dict[str, Path]:
        """Return each dataset's folder in the store, once the build has finished."""
        folders = {}
        for name, output in self.targets.items():
            for written in ((self.work / output).parent, self.store / name):
                names_in(written)
            folders[name] = self.store / name / version_in(self.work / output)
        return folders

    def warnings(self) -> list[str]:
        return warnings_of(findings_of(self.work, (task.output for task in self.tasks)))
