"""The jobs that decide, from text alone, which rows stay."""

import math
from collections.abc import Sequence

from corpusmill.config.base import TRAIN
from corpusmill.config.datasets import Dataset
from corpusmill.planning.jobs import Jobs
from corpusmill.planning.scatter import Shard
from corpusmill.stages import tasks

_SHARDS_PER_RANGE = 16
_MAX_RANGES = 64  # each waits for every shard, and every mask for each of them


def plan_masks(jobs: Jobs, dataset: Dataset, shards: Sequence[Shard]) -> list[tasks.Kept]:
    """By shard."""
    train = [number for number, shard in enumerate(shards) if shard.split == TRAIN]
    compare = bool(train) and (len(train) < len(shards) or bool(dataset.holdout))
    cleans = [_clean(jobs, dataset, shard, compare) for shard in shards]
    kept = [tasks.Kept(clean=clean, mask=None) for clean in cleans]
    own, size = tuple(cleans[n] for n in train), sum(shards[n].size for n in train)
    # `clean` has found the repeats within a shard.
    ranges = min(math.ceil(len(own) / _SHARDS_PER_RANGE), _MAX_RANGES) if len(own) > 1 else 0
    duplicates = tuple(
        jobs.add(
            "deduplicate", tasks.Deduplicate(shards=own, index=n, count=ranges), size // ranges
        )
        for n in range(ranges if dataset.dedup else 0)
    )
    if not (duplicates or compare):
        return kept
    evaluation = tuple(c for c, shard in zip(cleans, shards, strict=True) if shard.split != TRAIN)

    def masks(held_out: str | None) -> list[str]:
        return [
            jobs.add(
                "mask",
                tasks.Mask(
                    clean=cleans[number],
                    shard=position,
                    duplicates=duplicates,
                    evaluation=evaluation,
                    drop_eval_overlap=dataset.clean.drop_eval_overlap,
                    held_out=held_out,
                ),
                shards[number].size,
                group="mask_again" if held_out else "mask",
            )
            for position, number in enumerate(train)
        ]

    final = masks(None)
    if dataset.holdout:
        choose = tasks.HoldOut(
            cleans=own,
            masks=tuple(final),
            langs=tuple(shards[number].text.columns for number in train),
            rows=tuple(sorted(dataset.holdout.items())),
        )
        final = masks(jobs.add("hold_out", choose, size))
    for number, mask in zip(train, final, strict=True):
        kept[number] = tasks.Kept(clean=cleans[number], mask=mask)
    return kept


def _clean(jobs: Jobs, dataset: Dataset, shard: Shard, compare: bool) -> str:
    is_train = shard.split == TRAIN
    task = tasks.CleanRows(
        text=shard.text,
        prepared=shard.prepared,
        rules=dataset.clean if is_train else None,
        normalize=dataset.clean.normalize,
        dedup=dataset.dedup if is_train else None,
        hash_sentences=compare,
        hash_rows=is_train and bool(dataset.holdout),
    )
    return jobs.add("clean", task, shard.size)
