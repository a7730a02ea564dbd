"""The tasks that decide, from text, fields and scores, which rows stay."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from corpusmill.config.base import TRAIN
from corpusmill.config.recipe import Recipe
from corpusmill.planning.collect import Graph
from corpusmill.planning.hooks import plan_hook
from corpusmill.planning.matching import Matching
from corpusmill.planning.packing import in_rounds
from corpusmill.planning.plan import JobSetup
from corpusmill.planning.scatter import Shard
from corpusmill.planning.scores import plan_keep, plan_scores
from corpusmill.shards.text import TextShard
from corpusmill.shards.verdicts import VerdictFiles
from corpusmill.stages.clean import CleanTask
from corpusmill.stages.deduplicate import DeduplicateTask
from corpusmill.stages.hold_out import Demand, HoldOutTask, TrainRows
from corpusmill.stages.mask import MaskTask
from loaders.errors import InputError
from loaders.format.schema import TEXT

_SHARDS_PER_RANGE = 64
_LANGUAGE_MB, _QUALITY_MB = 420, 120


@dataclass(frozen=True)
class Masks:
    """Each list is by shard."""

    prepared: list[TextShard]  # after the hook
    scores: list[dict[str, str]]  # by name
    verdicts: list[VerdictFiles]
    overlaps: list[tuple[str, ...]]  # the outputs of find_overlap
    match_sources: tuple[tuple[str, str], ...]  # as in the manifest


def plan_masks(
    graph: Graph, recipe: Recipe, shards: Sequence[Shard], compared: Sequence[Shard] = ()
) -> Masks:
    """`compared` are the shards of the corpora that only `drop_eval_overlap` names."""
    dataset = recipe.dataset
    prepared = [plan_hook(graph, recipe, shard) for shard in shards]
    matching = Matching(graph, recipe, [*shards, *compared], prepared)
    train, drops_overlap = matching.train, bool(dataset.clean.drop_eval_overlap)
    cleans = [_clean(graph, recipe, *both) for both in zip(shards, prepared, strict=True)]
    has_evaluation = len(train) < len(matching.shards) or dataset.holdout
    starts = None
    if train and (dataset.near_dedup or (drops_overlap and has_evaluation)):
        starts = matching.starts([*cleans, *(_counted(graph, shard) for shard in compared)])
    scores = plan_scores(graph, recipe, shards, prepared)
    cleans = plan_keep(graph, recipe, shards, scores, cleans)
    own, size = tuple(cleans[n] for n in train), sum(shards[n].size for n in train)
    duplicates = _deduplicate(graph, own, size) if dataset.dedup else ()
    overlaps = [matching.overlaps()]
    clusters: dict[int, str] = {}

    def overlaps_of(number: int) -> tuple[str, ...]:
        return tuple(by_shard[number] for by_shard in overlaps if number in by_shard)

    def masks(held_out: str | None = None) -> list[VerdictFiles]:
        """By all the rules that are planned so far."""
        found = {}
        for position, n in enumerate(train):
            matched = overlaps_of(n) if drops_overlap else ()
            task = MaskTask(
                clean=cleans[n],
                shard=position,
                duplicates=duplicates,
                held_out=held_out,
                number=n if clusters else 0,
                starts=starts if clusters or matched else None,
                clusters=clusters.get(n),
                overlaps=matched,
            )
            if duplicates or held_out or task.starts:
                found[n] = graph.add("mask", task, shards[n].size)
        return [VerdictFiles(clean=clean, mask=found.get(n)) for n, clean in enumerate(cleans)]

    verdicts = masks()
    if dataset.near_dedup:
        clusters = matching.clusters(dataset.near_dedup, verdicts)
        verdicts = masks()
    if dataset.holdout:
        held_out = _hold_out(graph, recipe, [(shards[n], verdicts[n]) for n in train])
        overlaps.append(matching.overlaps(held_out))
        verdicts = masks(held_out)
    by_shard = list(map(overlaps_of, range(len(shards))))
    return Masks(prepared, scores, verdicts, by_shard, matching.sources if starts else ())


def _hold_out(graph: Graph, recipe: Recipe, train: Sequence[tuple[Shard, VerdictFiles]]) -> str:
    groups = {shard.group: (shard.corpus, shard.text.columns) for shard, _ in train}
    demands: list[Demand] = []
    for destination, (split, rule) in enumerate(recipe.dataset.holdouts.items(), 1):
        for corpus in rule.corpora or [None]:
            if all(corpus not in (None, own) for own, _ in groups.values()):
                raise InputError(
                    f"datasets.{recipe.name}.holdout.{split} needs a split `train` in "
                    + (f"the corpus {corpus!r}. Name another." if corpus else "some corpus.")
                )
        takers: dict[tuple[tuple[str, ...], str], list[int]] = {}
        for group, (corpus, langs) in groups.items():
            if corpus in (rule.corpora or [corpus]):
                takers.setdefault((langs, corpus * (rule.per == "corpus")), []).append(group)
        demands += (
            Demand(
                split=split,
                destination=destination,
                rows=rule.rows,
                langs=langs,
                corpora=(corpus,) if corpus else rule.corpora,
                groups=tuple(own),
            )
            for (langs, corpus), own in takers.items()
        )

    def choose(numbers: Sequence[int], candidates: Sequence[str], is_last: bool) -> str:
        own = (TrainRows(number=n, group=train[n][0].group, verdicts=train[n][1]) for n in numbers)
        task = HoldOutTask(
            shards=tuple(own), candidates=tuple(candidates), is_last=is_last, demands=tuple(demands)
        )
        return graph.add("hold_out", task, sum(train[n][0].size for n in numbers))

    return in_rounds(range(len(train)), choose)


def _deduplicate(graph: Graph, cleans: tuple[str, ...], size: int) -> tuple[str, ...]:
    if len(cleans) < 2:
        return ()  # the repeats within a shard are found already
    count = math.ceil(len(cleans) / _SHARDS_PER_RANGE)
    ranges = (DeduplicateTask(shards=cleans, index=n, count=count) for n in range(count))
    return tuple(graph.add("deduplicate", task, size // count) for task in ranges)


def _clean(graph: Graph, recipe: Recipe, shard: Shard, prepared: TextShard) -> str:
    dataset, is_train = recipe.dataset, shard.split == TRAIN
    rules = recipe.text_rules(shard.corpus) if is_train else None
    task = CleanTask(
        sides=dataset.columns,
        is_chat=bool(dataset.chat),
        text=shard.text,
        prepared=prepared,
        rules=rules,
        normalize=dataset.clean.normalize,
        dedup=dataset.dedup if is_train else None,
        leaves_repeats=bool(is_train and dataset.dedup and recipe.conditions(shard.corpus)),
        hash_contents=is_train and bool(dataset.holdout),
        segment_bytes=dataset.segment_bytes,
    )
    costs = {"language": _LANGUAGE_MB, "quality": _QUALITY_MB}
    uses = [name for name in costs if rules and getattr(rules, name)]
    setup = JobSetup(sum(map(costs.__getitem__, uses)))
    return graph.add("clean", task, shard.size, uses=uses, after=shard.checks, setup=setup)


def _counted(graph: Graph, shard: Shard) -> str:
    """Of one language of a corpus that is only compared with: just its last line is needed."""
    task = CleanTask(sides=(TEXT,), text=shard.text, prepared=shard.text)
    return graph.add("clean", task, shard.size)
