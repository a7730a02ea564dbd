"""Collecting a plan's tasks. Two with one key are one task, even across datasets."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from corpusmill.config.base import Model
from corpusmill.config.recipe import File
from corpusmill.keys import key_and_inputs
from corpusmill.planning.code import code_key
from corpusmill.planning.plan import JobSetup, PlannedTask


@dataclass
class Graph:
    tasks: dict[str, PlannedTask] = field(default_factory=dict)  # by output
    arguments: dict[str, Model] = field(default_factory=dict)  # by key
    hooks: dict[str, str] = field(default_factory=dict)  # by digest: the first path that has it

    def copy_at(self, code: File) -> str | None:
        """Its path, if it is a second file of the user's code with the same text."""
        return code.path if self.hooks.setdefault(code.blake3, code.path) != code.path else None

    def upstream(self, output: str) -> set[str]:
        """The outputs that this one is made from, however far back."""
        found = {output}
        for own, task in reversed(self.tasks.items()):
            found.update(task.inputs if own in found else ())
        return found - {output}

    def add(
        self,
        rule: str,
        arguments: Model,
        size: int,
        *,
        uses: Iterable[str] = (),
        after: tuple[str, ...] = (),
        setup: JobSetup | None = None,
        affinity: str = "",
        hook: str = "",
    ) -> str:
        """Return the task's output. `uses` names the optional code that it runs: see `code_key`."""
        code = code_key(rule, frozenset(uses))
        key, inputs = key_and_inputs(arguments, code)
        task = PlannedTask(
            rule, key, inputs, size, after, setup or JobSetup(), affinity, hook, code
        )
        self.tasks.setdefault(task.output, task)
        self.arguments.setdefault(key, arguments)
        return task.output
