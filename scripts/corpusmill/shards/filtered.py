"""A shard's final verdicts, and its kept rows by length: what `filter` writes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from corpusmill.config.base import Model
from corpusmill.config.reasons import cure_for_no_rows
from corpusmill.keys import Output
from corpusmill.shards.arrow import ArrayFile
from corpusmill.shards.verdicts import JudgedShard
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.manifest import Account


@dataclass(frozen=True)
class KeptByLength:
    """As in a split, but of one shard's rows alone, and with group 0."""

    account: Account
    classes: Array


@dataclass(frozen=True)
class FilteredShard(JudgedShard):
    kept: tuple[KeptByLength, ...]  # by destination


class ShardRows(Model):
    """The rows that one shard gives to one split."""

    filtered: Output
    group: int
    destination: int

    def kept(self) -> KeptByLength:
        return FilteredShard.read(self.filtered).kept[self.destination]


@dataclass(frozen=True)
class SplitTotals:
    name: str
    accounts: tuple[Account, ...]  # by group
    classes: Array


@dataclass(frozen=True)
class Totals(ArrayFile):
    """What `sort` writes."""

    splits: tuple[SplitTotals, ...]


def check_not_empty(dataset: str, split: str, accounts: Sequence[Account]) -> None:
    if not (whole := total(accounts)).kept:
        cure = cure_for_no_rows(whole.dropped)
        raise InputError(
            f"{dataset}: the split {split!r} ends up empty ({whole.read:,} rows read). {cure}"
        )


def total(accounts: Sequence[Account]) -> Account:
    def summed(counts: list[dict[str, int]]) -> dict[str, int]:
        result = Counter[str]()
        for count in counts:
            result.update(count)
        return dict(sorted(result.items()))

    return Account(
        group=accounts[0].group,
        read=sum(a.read for a in accounts),
        kept=sum(a.kept for a in accounts),
        dropped=summed([a.dropped for a in accounts]),
        held_out=sum(a.held_out for a in accounts),
        eval_overlap=sum(a.eval_overlap for a in accounts),
        tokens=summed([a.tokens for a in accounts]),
        unknown=summed([a.unknown for a in accounts]),
        changed_targets=sum(a.changed_targets for a in accounts),
    )
