"""Fetch and hash some remote objects, so that they need not all pass through one machine."""

from pathlib import Path

from corpusmill.remote.addresses import RemoteObject
from corpusmill.remote.copies import fetch
from corpusmill.shards.task import Cost, Task


class FetchTask(Task):
    objects: dict[str, RemoteObject]  # by the path of the copy

    rule = "hash_inputs"
    cost = Cost(100, 0, shards=32)

    def run(self, output: Path, threads: int) -> None:
        """Planning takes each digest from the note beside the copy, so the output is empty."""
        fetch({Path(path): wanted for path, wanted in self.objects.items()})
        output.touch()
