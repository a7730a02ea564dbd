"""Write the segments that start in one shard, straight into the store's pool."""

import math
from functools import partial
from pathlib import Path
from typing import Self

from corpusmill.keys import Output, Unkeyed
from corpusmill.shards.receipts import Findings, StoredFile
from corpusmill.shards.segments import Assignment, WrittenSegments
from corpusmill.shards.task import Cost, Task
from corpusmill.store.access import group_access
from corpusmill.store.pool import add_segment, note_work, pooled
from corpusmill.store.segments import write_segments


class SegmentTask(Task):
    store: Unkeyed[str]
    cuts: Output | None
    shard: int
    assignment: Assignment | None = None  # in place of the two above, once they are looked up

    rule = "segment"
    cost = Cost(1000, 3, held_mb=math.inf)
    is_reusable = True

    def narrowed(self) -> Self:
        assert self.cuts
        found = Assignment.read(self.cuts, self.shard)
        return self.model_copy(update={"cuts": None, "shard": 0, "assignment": found})

    def run(self, output: Path, threads: int) -> Findings:
        assert self.assignment
        store = Path(self.store)
        with group_access(store):
            note_work(store, output.absolute().parents[1])
            segments = tuple(write_segments(self.assignment, partial(add_segment, store)))
        WrittenSegments(segments).write(output)
        paths = {pooled(store, segment.stored): segment.stored for segment in segments}
        return Findings(
            stored=[
                StoredFile(str(p), x.blake3, x.bytes, p.stat().st_mtime_ns)
                for p, x in paths.items()
            ]
        )
