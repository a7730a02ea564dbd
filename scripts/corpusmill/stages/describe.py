"""What a corpus's own files say about it, such as Leipzig's word counts, as JSON."""

import json
from pathlib import Path

from corpusmill.config.corpora import Corpus
from corpusmill.config.recipe import InputFiles
from corpusmill.keys import Unkeyed
from corpusmill.readers import statistics
from corpusmill.shards.task import Task


class DescribeTask(Task):
    corpus: Unkeyed[Corpus]
    settings: str  # those of the corpus's settings that its reader uses
    sources: tuple[InputFiles, ...]

    rule = "count"

    def run(self, output: Path, threads: int) -> None:
        found = statistics(self.corpus, [source.checked() for source in self.sources])
        output.write_text(json.dumps(found), "ascii")
