"""Collecting a plan's tasks. Two with one key are one task, even across datasets."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from corpusmill.config.recipe import File
from corpusmill.keys import Keyed, class_path
from corpusmill.planning.code import code_key
from corpusmill.planning.plan import PlannedTask
from corpusmill.shards.task import JobSetup, Task


@dataclass
class Graph:
    tasks: dict[str, PlannedTask] = field(default_factory=dict)  # by output
    arguments: dict[str, Task] = field(default_factory=dict)  # by key
    hooks: dict[str, str] = field(default_factory=dict)  # by digest: the first path that has it

    def copy_at(self, code: File) -> str | None:
        """Its path, if it is a second file of the user's code with the same text."""
        return code.path if self.hooks.setdefault(code.blake3, code.path) != code.path else None

    def upstream(self, output: str) -> set[str]:
        """The outputs that this one is made from, however far back."""
        found = {output}
        for made, task in reversed(self.tasks.items()):
            found.update(task.inputs if made in found else ())
        return found - {output}

    def add(
        self,
        task: Task,
        size: int,
        *,
        uses: Iterable[str] = (),
        after: tuple[str, ...] = (),
        setup: JobSetup | None = None,
        affinity: str = "",
        hook: str = "",
    ) -> str:
        """Return the task's output. `uses` names the optional code that it runs: see `code_key`."""
        keyed = Keyed.of(task)
        code = code_key(frozenset({*keyed.modules, *uses}))
        planned = PlannedTask(
            rule=task.rule,
            stage=class_path(type(task)),
            key=keyed.key(code),
            inputs=tuple(keyed.inputs),
            size=size,
            after=after,
            setup=setup or JobSetup(),
            cost=task.cost,
            affinity=affinity,
            hook=hook,
            code=code,
        )
        self.tasks.setdefault(planned.output, planned)
        self.arguments.setdefault(planned.key, task)
        return planned.output
