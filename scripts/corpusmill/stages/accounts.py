"""Adding up what `filter` says of each shard."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from corpusmill.stages.shards import read_notes
from corpusmill.stages.tasks import Share
from loaders.manifest import Account


def account(share: Share) -> Account:
    return Account(**read_notes(share.filtered)[share.destination] | {"group": share.group})


def by_group(shares: Sequence[Share]) -> tuple[Account, ...]:
    return tuple(total(list(map(account, own))) for _, own in groupby(shares, lambda p: p.group))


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
    )
