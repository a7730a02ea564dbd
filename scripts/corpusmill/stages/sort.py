"""Count each split's rows by length, and add up its accounts.

A task takes the class tables of some shards, or those of earlier tasks of this stage.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from corpusmill.keys import Output, Unkeyed
from corpusmill.rules.reasons import cure_for_no_rows
from corpusmill.shards.filtered import ShardRows, SplitTotals, Totals, total
from corpusmill.shards.task import Cost, Task
from loaders.errors import InputError
from loaders.format.manifest import Account
from loaders.format.rows import merged_classes


class SortTask(Task):
    name: Unkeyed[str]
    shards: tuple[tuple[str, ShardRows], ...]  # each with its split
    merged: tuple[Output, ...]
    is_root: bool

    rule = "sort"
    cost = Cost(10_000, 0, shards=64)
    is_reusable = True

    def run(self, output: Path, threads: int) -> None:
        parts = [totals for file in self.merged for totals in Totals.read(file).splits]
        for split, shard in self.shards:
            kept = shard.kept()
            classes = kept.classes.copy()
            classes[:, 0] = shard.group
            parts.append(SplitTotals(split, (replace(kept.account, group=shard.group),), classes))
        splits = []
        for split in dict.fromkeys(part.name for part in parts):
            of_split = [x for x in parts if x.name == split]
            by_group = defaultdict[int, list[Account]](list)
            for account in (account for part in of_split for account in part.accounts):
                by_group[account.group].append(account)
            accounts = tuple(total(by_group[group]) for group in sorted(by_group))
            if self.is_root:
                _check_not_empty(self.name, split, accounts)
            splits.append(
                SplitTotals(split, accounts, merged_classes([x.classes for x in of_split]))
            )
        Totals(tuple(splits)).write(output)


def _check_not_empty(dataset: str, split: str, accounts: Sequence[Account]) -> None:
    if not (whole := total(accounts)).kept:
        cure = cure_for_no_rows(whole.dropped)
        raise InputError(
            f"{dataset}: the split {split!r} ends up empty ({whole.read:,} rows read). {cure}"
        )
