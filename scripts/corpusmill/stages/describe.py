"""What a corpus's own files say about it, such as Leipzig's word counts."""

import json
from pathlib import Path

from corpusmill.readers import statistics
from corpusmill.stages.tasks import Describe


def run(task: Describe, output: Path, threads: int) -> None:
    found = statistics(task.corpus, [source.checked() for source in task.sources])
    output.write_text(json.dumps(found), "ascii")
