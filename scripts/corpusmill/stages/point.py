"""Make a version that was published earlier its dataset's last build again."""

from pathlib import Path

from corpusmill.keys import Output, Unkeyed
from corpusmill.shards.task import Task
from corpusmill.shards.version import version_in
from corpusmill.store.publish import point


class PointTask(Task):
    store: Unkeyed[str]
    name: str
    published: Output

    rule = "publish"

    def run(self, output: Path, threads: int) -> None:
        version = version_in(Path(self.published))
        point(Path(self.store) / self.name, version)
        output.write_text(version, "ascii")
