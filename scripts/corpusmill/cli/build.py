"""`corpusmill build`: plan, have Snakemake run the plan, and report."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from corpusmill.cli.progress import show_progress
from corpusmill.errors import DamageError
from corpusmill.execution.drive import Execution, execute
from corpusmill.execution.standby import Standby
from corpusmill.locks import lock_work
from corpusmill.planning.freeze import Project
from corpusmill.report.summary import print_outcome
from corpusmill.system import find_room_for_caches


def build(config: Path, datasets: Sequence[str], execution: Execution, standby: Standby) -> None:
    project, damaged = Project.open(config), set[str]()
    find_room_for_caches(project.work)
    execution = replace(execution, fork_server=project.config.fork_server)
    with lock_work(project.work) as lock:
        while True:
            plan = project.plan(datasets)
            try:
                if not plan.pending() and not execution.options:
                    print("Nothing to be done.", file=sys.stderr)
                elif not execute(plan, execution, lock, show_progress, standby):
                    return
            except DamageError as error:
                if str(error) in damaged:
                    raise
                damaged.add(str(error))
                print(f"A file in {project.work} was damaged, and is made again.", file=sys.stderr)
                continue
            if not plan.waiting:
                print_outcome(plan, Path.cwd())
                return
