"""Kept rows by length, and their accounts: what `filter` adds to a shard, and `sort` adds up."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from corpusmill.keys import Output
from corpusmill.models import Model
from corpusmill.shards.arrow import ArrayFile, NamedColumn
from loaders.format.columns import Array
from loaders.format.manifest import Account


@dataclass(frozen=True)
class KeptByLength:
    """As in a split, but of one shard's rows alone, and with group 0."""

    account: Account
    classes: Array


# By destination.
KEPT_BY_LENGTH = NamedColumn[tuple[KeptByLength, ...]]("kept_by_length", tuple[KeptByLength, ...])


class ShardRows(Model):
    """The rows that one shard gives to one split."""

    filtered: Output
    group: int
    destination: int

    def kept(self) -> KeptByLength:
        return KEPT_BY_LENGTH.read(self.filtered)[self.destination]


@dataclass(frozen=True)
class SplitTotals:
    name: str
    accounts: tuple[Account, ...]  # by group
    classes: Array


@dataclass(frozen=True)
class Totals(ArrayFile):
    """What `sort` writes."""

    splits: tuple[SplitTotals, ...]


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
        edited_rows=summed([a.edited_rows for a in accounts]),
        edited_bytes=summed([a.edited_bytes for a in accounts]),
    )
