"""The rule `clean.block`: a row with a blocked text, or with nearly that, leaves every split."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from corpusmill.cleaning.verdicts import BLOCKED
from corpusmill.keys import AnyOf
from corpusmill.matching.blocklist import BlockList
from corpusmill.models import Text
from corpusmill.rules.base import CheckedFile, DropLinked, JudgingPlan, PlannedRule
from corpusmill.shards.cache import once_a_job
from corpusmill.shards.links import THIS_SHARD, Links, Matches, places, read_matches, row_ids
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.task import Cost, JobSetup, Task
from corpusmill.shards.text import TextShard
from corpusmill.shards.verdicts import OpenShard

_KERNELS = JobSetup(200, worth_mb=8)


class Blocking(PlannedRule):
    setting: Text | None = None

    key = "clean.block"
    reasons = {BLOCKED: "The row has a text of clean.block, or nearly so."}
    cure = "delete their lines from the file of `clean.block`"

    @property
    def named_files(self) -> dict[str, str]:
        return {self.key: self.setting} if self.setting else {}

    def plan(self, plan: JudgingPlan, shards: Sequence[DatasetShard]) -> None:
        for shard in shards:
            task = FindBlockedTask(
                texts=tuple(dict.fromkeys([shard.read, shard.prepared])),
                is_chat=shard.schema.is_chat,
                block_list=self.files[self.key],
            )
            links = plan.add(task, shard.size, setup=_KERNELS)
            plan.decide(shard, DropBlocked(reason=BLOCKED, links=(links,), shard=THIS_SHARD))


class FindBlockedTask(Task):
    """It links each blocked row of a shard to itself, as what it matches is in no shard."""

    texts: tuple[TextShard, ...]  # as read, and then as edits and the hook left it
    is_chat: bool
    block_list: AnyOf[CheckedFile]

    rule = "annotate"
    cost = Cost(100, 4)

    def run(self, output: Path, threads: int) -> None:
        blocked, every = _read_once(str(self.block_list.checked())), places(self.texts[0].read())
        is_blocked = np.zeros(len(every), bool)
        for text in self.texts:
            for block, columns in text.blocks():
                for texts in columns:
                    is_blocked[block] |= blocked.holds(texts, is_chat=self.is_chat)
        rows = np.flatnonzero(is_blocked)
        matches = Matches(rows, row_ids(THIS_SHARD, rows), every[rows])
        Links((matches.table(THIS_SHARD),)).write(output)


@once_a_job
def _read_once(path: str) -> BlockList:
    return BlockList.read(Path(path))


class DropBlocked(DropLinked):
    """It overrules an earlier reason, as it is by this one that a row is never stored or shown."""

    names_matches = False

    def decide(self, shard: OpenShard) -> None:
        rows = read_matches(self.links, self.shard).rows
        shard.judged.verdicts.codes[rows] = 0
        shard.judged.verdicts.drop(self.reason, rows)
