"""Make a version that was published earlier its dataset's last build again."""

from pathlib import Path

from corpusmill.stages.tasks import Point
from corpusmill.store.publish import point


def run(task: Point, output: Path, threads: int) -> None:
    version = Path(task.published).read_text("ascii")
    point(Path(task.store) / task.name, version)
    output.write_text(version, "ascii")
