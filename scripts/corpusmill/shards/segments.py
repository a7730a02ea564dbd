"""What `cut` and `segment` write: which rows make each segment, and which files they became."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from pathlib import Path

from corpusmill.files import read_checked, write_checked
from corpusmill.keys import Output
from corpusmill.models import Model
from corpusmill.shards.arrow import ArrayFile
from corpusmill.shards.cache import once_a_job
from corpusmill.shards.cuts import CutCandidates
from corpusmill.shards.table import KeepText, PlannedShard, ShardFiles, TableLayout, with_lines
from corpusmill.shards.tokenizer import TokenizerFile
from corpusmill.shards.verdicts import CUT_CANDIDATES
from loaders.format.manifest import Group, Stored
from loaders.format.schema import Schema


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


class Segmenting(Model):
    """All that decides a dataset's segments, but for its rows."""

    row_schema: Schema
    groups: tuple[Group, ...]
    dictionaries: tuple[Output, ...]  # by side
    keep_text: KeepText
    with_matches: bool
    segment_bytes: int

    def assignments(self, shards: Sequence[PlannedShard]) -> Iterator[Assignment]:
        """Yield one for each shard. This reads each shard's few candidates, and no row."""
        dictionaries = list(map(TokenizerFile.read, self.dictionaries))
        for (group, splits), run in groupby(shards, lambda shard: (shard.group, shard.splits)):
            layouts = tuple(
                TableLayout.of(
                    self.row_schema,
                    self.groups[group],
                    dictionaries,
                    split,
                    self.keep_text,
                    self.with_matches,
                )
                for split in splits
            )
            yield from _assignments(list(run), layouts, self.segment_bytes)


def _assignments(
    shards: Sequence[PlannedShard], layouts: tuple[TableLayout, ...], segment_bytes: int
) -> Iterator[Assignment]:
    """One for each shard of a group's split."""
    candidates = [CUT_CANDIDATES.read(shard.clean) for shard in shards]
    cuts = CutCandidates.joined(candidates).cuts(segment_bytes)
    edges, files = (
        [0, *accumulate(of_shard.size for of_shard in candidates)],
        list(with_lines(shards)),
    )
    for number, shard in enumerate(files):
        first, last = (bisect_left(cuts, edge) for edge in edges[number : number + 2])
        end = bisect_left(edges, cuts[last]) if first < last else number
        covered = (
            x.model_copy(update={"first_file": x.first_file - shard.first_file})
            for x in files[number:end]
        )
        within = tuple(cut - edges[number] for cut in cuts[first : last + 1] if first < last)
        yield Assignment(layouts=layouts, shards=tuple(covered), cuts=within)


@dataclass(frozen=True)
class WrittenSegment:
    """One segment's file. `SegmentList` explains the fields from `rows` on."""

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
