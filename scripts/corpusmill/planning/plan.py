"""A plan: every job with its inputs and its task. The plan's file is all that a job reads."""

import json
import mmap
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from blake3 import blake3

from corpusmill.files import replace_text

PLANS = "plans"
LOGS = "logs"
ERRORS = "errors"  # errors/<plan>/<key> holds the message of a job that failed
DOWNLOADS = "downloads"
PLAN_KEY = "corpusmill_plan"  # Snakemake's --config key


@dataclass(frozen=True)
class Job:
    rule: str
    key: str
    inputs: tuple[str, ...]  # other jobs' outputs
    size: int  # about how many bytes of text it is responsible for
    group: str  # jobs of one group may share a cluster job; no two groups wait for each other

    @property
    def output(self) -> str:
        return f"{self.rule}/{self.key}"

    @property
    def log(self) -> str:
        return f"{LOGS}/{self.rule}/{self.key}.log"


@dataclass(frozen=True)
class Plan:
    path: Path
    store: Path
    jobs: tuple[Job, ...]  # each after its inputs
    targets: dict[str, str]  # by dataset: the output that holds its version
    waiting: tuple[str, ...] = ()  # datasets that can be planned only once this plan has run

    @property
    def work(self) -> Path:
        return self.path.parent.parent

    @cached_property
    def by_key(self) -> dict[str, Job]:
        return {job.key: job for job in self.jobs}

    def pending(self) -> list[Job]:
        """The jobs that a build would run."""
        wanted, pending = set(self.targets.values()), []
        for job in reversed(self.jobs):
            if job.output in wanted and not (self.work / job.output).exists():
                pending.append(job)
                wanted.update(job.inputs)
        return pending[::-1]

    def artifacts(self) -> dict[str, Path]:
        """By dataset, once the build has finished."""
        return {
            name: self.store / name / (self.work / output).read_text("ascii")
            for name, output in self.targets.items()
        }

    def error(self) -> str | None:
        """Why the earliest job that failed did so."""
        folder = errors_folder(self.path)
        failed = {path.name for path in folder.glob("*")}
        for job in self.pending():
            if job.key in failed:
                return (folder / job.key).read_text("utf-8", "replace")
        return None

    @property
    def argument(self) -> str:
        """For Snakemake's --config. In hex, as it is read as YAML and passed through shells."""
        return f"{PLAN_KEY}=x{bytes(self.path).hex()}"

    @classmethod
    def from_argument(cls, value: str) -> "Plan":
        path = Path(os.fsdecode(bytes.fromhex(value.removeprefix("x"))))
        with path.open("rb") as file:
            head = json.loads(file.readline())
        jobs = tuple(Job(**job | {"inputs": tuple(job["inputs"])}) for job in head["jobs"])
        return cls(path, Path(head["store"]), jobs, head["targets"])


def write_plan(work: Path, store: Path, tasks: Mapping[Job, str], targets: dict[str, str]) -> Plan:
    """One line for the jobs, then one for each job's task, so that a job parses only its own."""
    head = {"store": str(store), "targets": targets, "jobs": [asdict(job) for job in tasks]}
    text = "".join([json.dumps(head), "\n", *(f"{j.key} {task}\n" for j, task in tasks.items())])
    path = work / PLANS / blake3(text.encode()).hexdigest(12)
    replace_text(path, text)
    return Plan(path, store, tuple(tasks), targets)


def read_task(plan: Path, key: str) -> bytes:
    with plan.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as text:
        text.seek(text.find(f"\n{key} ".encode()) + len(key) + 2)
        return text.readline()


def errors_folder(plan: Path) -> Path:
    return plan.parent.parent / ERRORS / plan.name
