"""Count each split's rows by length, and add up its accounts.

A task takes the class tables of some shards, or those of earlier tasks of this stage.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from corpusmill.keys import Output, Unkeyed
from corpusmill.shards.filtered import ShardRows, SplitTotals, Totals, check_not_empty, total
from corpusmill.shards.task import Task
from loaders.format.manifest import Account
from loaders.format.rows import merged_classes


class SortTask(Task):
    name: Unkeyed[str]
    shards: tuple[tuple[str, ShardRows], ...]  # each with its split
    merged: tuple[Output, ...]
    is_last: bool

    is_reusable = True


def run(task: SortTask, output: Path, threads: int) -> None:
    parts = [own for file in task.merged for own in Totals.read(file).splits]
    for split, shard in task.shards:
        kept = shard.kept()
        classes = kept.classes.copy()
        classes[:, 0] = shard.group
        parts.append(SplitTotals(split, (replace(kept.account, group=shard.group),), classes))
    splits = []
    for split in dict.fromkeys(part.name for part in parts):
        own, by_group = [x for x in parts if x.name == split], defaultdict[int, list[Account]](list)
        for account in (account for part in own for account in part.accounts):
            by_group[account.group].append(account)
        accounts = tuple(total(by_group[group]) for group in sorted(by_group))
        if task.is_last:
            check_not_empty(task.name, split, accounts)
        splits.append(SplitTotals(split, accounts, merged_classes([x.classes for x in own])))
    Totals(tuple(splits)).write(output)
