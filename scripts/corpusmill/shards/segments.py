"""What `cut` and `segment` write: which rows make each segment, and which files they became."""

from dataclasses import dataclass
from pathlib import Path

from corpusmill.config.base import Model
from corpusmill.files import read_checked, write_checked
from corpusmill.keys import Output
from corpusmill.shards.arrow import ArrayFile
from corpusmill.shards.cache import once_a_job
from corpusmill.shards.table import ShardFiles, TableLayout
from loaders.format.manifest import Stored


class Assignment(Model):
    """The segments that start in one shard. It names nothing that a file elsewhere would move."""

    layouts: tuple[TableLayout, ...]  # by destination
    shards: tuple[ShardFiles, ...]  # that one, and those that its last segment runs on into
    cuts: tuple[int, ...]  # positions from the first shard's start

    @staticmethod
    def write_all(path: Path, by_shard: "list[Assignment]") -> None:
        write_checked(path, [assignment.model_dump_json() for assignment in by_shard])

    @classmethod
    def read(cls, path: Output, shard: int) -> "Assignment":
        return cls.model_validate_json(_read_all(path)[shard])


@once_a_job
def _read_all(path: str) -> list[str]:
    return list(read_checked(Path(path)))


@dataclass(frozen=True)
class WrittenSegment:
    """For the last six, see SegmentList."""

    destination: int
    is_kept: bool  # or else its rows are dropped ones
    stored: Stored
    rows: int
    tokens: int
    first_file: int  # counted from the first of its shard
    head_bytes: int
    head: str
    arrays: dict[str, str]


@dataclass(frozen=True)
class WrittenSegments(ArrayFile):
    segments: tuple[WrittenSegment, ...]
