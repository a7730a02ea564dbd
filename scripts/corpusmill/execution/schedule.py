"""Tasks to Snakemake jobs. A job runs several tasks of one stage, one after another.

So a tokenizer is loaded, and a distinct word worked on, once a job and not once a shard, and
Snakemake's graph stays small. Which job a task is in changes neither its key nor its output.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from corpusmill.execution.needs import ResourceRequest, needs
from corpusmill.planning.plan import BuildPlan, PlannedTask


@dataclass(frozen=True)
class Job:
    rule: str
    stage: str  # the path of its tasks' class
    keys: tuple[str, ...]  # of its tasks
    inputs: tuple[str, ...]  # the names of the jobs that it waits for
    needs: ResourceRequest
    group: str | None  # jobs of one group are one cluster job
    is_done: bool  # its outputs are current, so it runs only if it is forced

    @property
    def name(self) -> str:
        return f"{self.rule}/{self.keys[0]}"


def schedule(plan: BuildPlan, cores: int | None) -> list[Job]:
    """Each job after those that it waits for. `cores` is None for a cluster."""
    depths: dict[str, int] = {}  # tasks of one depth cannot wait for each other
    waits: dict[str, tuple[str, ...]] = {}
    by_depth = defaultdict(list)
    for task in plan.tasks:
        is_done = task.output not in plan.stale
        after = [output for output in task.after if not (is_done and output in plan.stale)]
        waits[task.output] = (*task.inputs, *after)
        depths[task.output] = 1 + max(map(depths.__getitem__, waits[task.output]), default=0)
        # Scores share a job only with those of the same file, and the same needs.
        kind = f"{task.hook} {task.setup}" if task.rule == "score" else ""
        by_depth[depths[task.output], task.stage, is_done, kind].append(task)
    # The queue would take longer than the work of a build that fits in one shard.
    size = sum(task.size for task in plan.tasks if task.rule in ("filter", "hash_inputs"))
    is_small = size <= plan.shard_bytes and not any(task.setup.gpus for task in plan.tasks)
    group = "corpusmill" if cores is None and is_small else None
    jobs: list[Job] = []
    job_of: dict[str, str] = {}
    for (_, stage, is_done, _), tasks in sorted(by_depth.items()):
        for job_tasks in _divided(tasks, _job_count(tasks, plan.shard_bytes, cores)):
            inputs = dict.fromkeys(
                job_of[output] for task in job_tasks for output in waits[task.output]
            )
            keys = tuple(task.key for task in job_tasks)
            jobs.append(
                Job(job_tasks[0].rule, stage, keys, tuple(inputs), needs(job_tasks), group, is_done)
            )
            job_of |= dict.fromkeys((task.output for task in job_tasks), jobs[-1].name)
    return jobs


def _job_count(tasks: list[PlannedTask], shard_bytes: float, cores: int | None) -> int:
    if cores is None:
        size = sum(task.size for task in tasks)
        return max(1, math.ceil(size / shard_bytes / tasks[0].cost.shards))
    cores = 1 if tasks[0].setup.gpus else cores // (tasks[0].setup.threads or 1) or 1
    return min(cores, max(1, int(sum(task.size / 2**20 / task.setup.worth_mb for task in tasks))))


def _divided(tasks: list[PlannedTask], count: int) -> Iterator[list[PlannedTask]]:
    """Yield the tasks of at most `count` jobs, which are about equal in size."""
    # A hook gets a new process each time, as it may keep state.
    if tasks[0].rule == "preprocess" and tasks[0].hook:
        return ([task] for task in tasks)
    tasks = sorted(tasks, key=lambda task: task.affinity)
    total, before, numbers = sum(task.size + 1 for task in tasks), 0, {}
    for task in tasks:
        numbers[task.key] = int((before + task.size / 2) / total * count)
        before += task.size + 1
    return (list(job_tasks) for _, job_tasks in groupby(tasks, lambda task: numbers[task.key]))
