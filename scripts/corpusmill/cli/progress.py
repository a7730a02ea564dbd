"""A running build's progress: a bar on a terminal, and everywhere a line for each stage."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tqdm import tqdm

from corpusmill.planning.plan import PlannedTask


def show_progress(pending: Sequence[PlannedTask], updates: Iterable[set[str]]) -> None:
    """Each update has the keys of the tasks that are finished."""
    waiting = defaultdict(set)
    for task in pending:
        waiting[task.rule].add(task.key)
    with tqdm(total=len(pending), unit="task", leave=False, disable=not pending or None) as bar:
        for made in updates:
            bar.update(len(made) - bar.n)
            for rule in [rule for rule, keys in waiting.items() if keys <= made]:
                bar.write(f"{rule:<17}{len(waiting.pop(rule)):>6} done", file=sys.stderr)
            bar.set_description_str(next(iter(waiting), ""))
