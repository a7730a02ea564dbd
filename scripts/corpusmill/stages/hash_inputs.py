"""Hash some raw files, so that planning need not read them all on one machine."""

from pathlib import Path

from corpusmill.files import are_same_on_any_node, write_checked
from corpusmill.shards.task import Cost, Task
from loaders.errors import InputError
from loaders.format.manifest import digest
from loaders.format.stamps import stamp


class HashInputsTask(Task):
    stamps: dict[str, str]  # by path

    rule = "hash_inputs"
    cost = Cost(2000, 0, max_threads=8, one_thread_mb=1024)

    def run(self, output: Path, threads: int) -> None:
        """The output has the form of planning's own cache of digests."""
        found = {}
        for path, planned in self.stamps.items():
            found[path] = planned, digest(Path(path), threads)
            if not are_same_on_any_node(stamp(Path(path).stat()), planned):
                raise InputError(f"{path} changed during the build. Build again.")
        write_checked(output, found)
