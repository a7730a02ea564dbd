"""`corpusmill build`: plan, have Snakemake run the plan, and report."""

import sys
from collections.abc import Sequence
from pathlib import Path

from corpusmill.execution.drive import Execution, execute
from corpusmill.execution.run import DamageError
from corpusmill.locks import lock_work
from corpusmill.planning.freeze import Project
from corpusmill.planning.plan import Plan
from corpusmill.store.summary import summary


def build(config: Path, datasets: Sequence[str], execution: Execution) -> None:
    project, damaged = Project.open(config), set[str]()
    with lock_work(project.work) as lock:
        while True:
            plan = project.plan(datasets)
            try:
                if not execute(plan, execution, lock):
                    return
            except DamageError as error:
                if str(error) in damaged:
                    raise
                damaged.add(str(error))
                print(f"A file in {project.work} was damaged, and is made again.", file=sys.stderr)
                continue
            if not plan.waiting:
                report(plan, Path.cwd())
                return


def report(plan: Plan, here: Path) -> None:
    parts = []
    for folder in plan.artifacts().values():
        shown = folder.relative_to(here) if folder.is_relative_to(here) else folder
        reference = f"{shown.parent}@{shown.name}"
        parts.append(f"{summary(folder)}\n  data = loaders.load({reference!r})")
    print("\n\n".join(parts), flush=True)
    for warning in plan.warnings():
        print(f"warning: {warning}", file=sys.stderr)
