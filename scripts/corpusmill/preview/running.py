"""Running a graph's tasks in this process, and only those that are needed."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from corpusmill.planning.collect import Graph
from corpusmill.shards.receipts import Findings, warnings_of


@dataclass
class Runner:
    """It works in the current folder."""

    graph: Graph = field(default_factory=Graph)
    _findings: list[Findings] = field(default_factory=list)

    def made(self, output: str) -> str:
        if not (path := Path(output)).exists():
            planned = self.graph.tasks[output]
            for needed in planned.inputs:
                self.made(needed)
            task = self.graph.arguments[planned.key].narrowed()
            path.parent.mkdir(exist_ok=True)
            if findings := task.run(path, len(os.sched_getaffinity(0))):
                self._findings.append(findings)
        return output

    def warnings(self) -> list[str]:
        return warnings_of(self._findings)
