"""The tasks that decide, from text alone, which rows stay."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from corpusmill.config.base import TRAIN
from corpusmill.config.datasets import Dataset
from corpusmill.planning.collect import Graph
from corpusmill.planning.packing import FAN_IN, narrowed_down
from corpusmill.planning.plan import Setup
from corpusmill.planning.scatter import Shard
from corpusmill.shards.text import TextShard
from corpusmill.shards.verdicts import VerdictFiles
from corpusmill.stages.clean import CleanTask
from corpusmill.stages.deduplicate import DeduplicateTask
from corpusmill.stages.hold_out import HoldOutTask, TrainRows
from corpusmill.stages.mask import MaskTask

_SHARDS_PER_RANGE = 64
_LANGUAGE_MB = 300


@dataclass(frozen=True)
class Masks:
    verdicts: list[VerdictFiles]  # by shard
    evaluation: tuple[str, ...]  # the outputs that hold the sentences of all other splits


def plan_masks(
    graph: Graph, dataset: Dataset, shards: Sequence[Shard], prepared: Sequence[TextShard]
) -> Masks:
    train = [number for number, shard in enumerate(shards) if shard.split == TRAIN]
    compare = bool(train) and (len(train) < len(shards) or bool(dataset.holdout))
    cleans = [_clean(graph, dataset, *both, compare) for both in zip(shards, prepared, strict=True)]
    evaluation = tuple(c for c, shard in zip(cleans, shards, strict=True) if shard.split != TRAIN)
    own, size = tuple(cleans[n] for n in train), sum(shards[n].size for n in train)
    duplicates = _deduplicate(graph, own, size) if dataset.dedup else ()

    def masks(against: tuple[str, ...], held_out: str | None) -> dict[int, str]:
        against = against if dataset.clean.drop_eval_overlap else ()
        return {
            number: graph.add(
                "mask",
                MaskTask(
                    clean=cleans[number],
                    shard=position,
                    duplicates=duplicates,
                    evaluation=against,
                    held_out=held_out,
                ),
                shards[number].size,
            )
            for position, number in enumerate(train)
            if duplicates or against or held_out
        }

    def files(masks: dict[int, str]) -> list[VerdictFiles]:
        return [VerdictFiles(clean=clean, mask=masks.get(n)) for n, clean in enumerate(cleans)]

    cleaned = files(masks(evaluation, None))
    if not dataset.holdout:
        return Masks(cleaned, evaluation)
    held_out = _hold_out(graph, dataset, [shards[n] for n in train], [cleaned[n] for n in train])
    return Masks(files(masks((*evaluation, held_out), held_out)), (*evaluation, held_out))


def _hold_out(
    graph: Graph, dataset: Dataset, shards: Sequence[Shard], verdicts: Sequence[VerdictFiles]
) -> str:
    pairs = tuple(dict.fromkeys(shard.text.columns for shard in shards))

    def choose(numbers: range, candidates: Sequence[str], is_last: bool) -> str:
        own = (
            TrainRows(number=n, pair=pairs.index(shards[n].text.columns), verdicts=verdicts[n])
            for n in numbers
        )
        task = HoldOutTask(
            shards=tuple(own),
            candidates=tuple(candidates),
            is_last=is_last,
            pairs=pairs,
            rows=tuple(sorted(dataset.holdout.items())),
        )
        return graph.add("hold_out", task, sum(shards[n].size for n in numbers))

    every, none = range(len(shards)), range(0)
    if len(every) <= FAN_IN:
        return choose(every, (), True)
    found = [choose(every[first : first + FAN_IN], (), False) for first in every[::FAN_IN]]
    return choose(none, narrowed_down(found, lambda some: choose(none, some, False)), True)


def _deduplicate(graph: Graph, cleans: tuple[str, ...], size: int) -> tuple[str, ...]:
    if len(cleans) < 2:
        return ()  # `clean` has found the repeats within a shard
    count = math.ceil(len(cleans) / _SHARDS_PER_RANGE)
    ranges = (DeduplicateTask(shards=cleans, index=n, count=count) for n in range(count))
    return tuple(graph.add("deduplicate", task, size // count) for task in ranges)


def _clean(graph: Graph, dataset: Dataset, shard: Shard, prepared: TextShard, compare: bool) -> str:
    is_train = shard.split == TRAIN
    task = CleanTask(
        sides=dataset.columns,
        is_chat=bool(dataset.chat),
        text=shard.text,
        prepared=prepared,
        rules=dataset.clean if is_train else None,
        normalize=dataset.clean.normalize,
        dedup=dataset.dedup if is_train else None,
        hash_sentences=compare,
        hash_contents=is_train and bool(dataset.holdout),
        segment_bytes=dataset.segment_bytes,
    )
    identifies = bool(is_train and dataset.clean.language)
    uses, setup = ["language"] * identifies, Setup(_LANGUAGE_MB * identifies)
    uses += ["quality"] * bool(is_train and dataset.clean.quality)
    return graph.add("clean", task, shard.size, uses=uses, setup=setup)
