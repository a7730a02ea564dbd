"""The tasks that score rows, and those that judge them by scores and fields."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

from corpusmill.config.base import TRAIN
from corpusmill.config.keep import ALIGNMENT
from corpusmill.config.recipe import Recipe
from corpusmill.planning.collect import Graph
from corpusmill.planning.packing import in_rounds
from corpusmill.planning.plan import JobSetup
from corpusmill.planning.scatter import Shard
from corpusmill.shards.pairs import PairShard
from corpusmill.shards.scores import FieldValues
from corpusmill.shards.text import TextShard
from corpusmill.stages.align import AlignTask
from corpusmill.stages.keep import JudgedField, KeepTask, TopRows
from corpusmill.stages.learn_alignment import LearnAlignmentTask
from corpusmill.stages.rank import RankTask
from corpusmill.stages.score import ScoreTask
from corpusmill.stages.threshold import ThresholdTask
from loaders.text.hook import HOOK_ROLE

_MODEL_MB = 4000  # a guess at a user's, where the config does not say
_ALIGNMENT = JobSetup(600)


def plan_scores(
    graph: Graph, recipe: Recipe, shards: Sequence[Shard], prepared: Sequence[TextShard]
) -> list[dict[str, str]]:
    """By shard and name. No verdict enters a score, so no rule makes a row be scored again."""
    scores = [
        {name: _score(graph, recipe, name, *both) for name in recipe.dataset.scores}
        for both in zip(shards, prepared, strict=True)
    ]
    for numbers in _by_group(shards):
        if ALIGNMENT not in recipe.conditions(shards[numbers[0]].corpus):
            continue
        pairs = {n: _pairs(recipe, shards[n].text, prepared[n]) for n in numbers}
        if train := [(pairs[n], shards[n].size) for n in numbers if shards[n].split == TRAIN]:
            model = in_rounds(train, partial(_learn, graph))
            for n in numbers:
                task = AlignTask(pairs=pairs[n], model=model)
                scores[n][ALIGNMENT] = graph.add("align", task, shards[n].size, setup=_ALIGNMENT)
    return scores


def _by_group(shards: Sequence[Shard]) -> list[list[int]]:
    return [list(own) for _, own in groupby(range(len(shards)), lambda n: shards[n].group)]


def _score(graph: Graph, recipe: Recipe, name: str, shard: Shard, prepared: TextShard) -> str:
    dataset, key = recipe.dataset, f"scores.{name}"
    config, files = dataset.scores[name], recipe.resources[key]
    task = ScoreTask(
        key=key,
        sides=dataset.columns,
        fields=dataset.field_types(recipe.corpora),
        text=shard.text,
        prepared=prepared,
        normalize=dataset.clean.normalize,
        files=files,
        copy_at=graph.copy_at(files.files[HOOK_ROLE]),
        function=config.name,
        origin=shard.origin,
    )
    setup = JobSetup(
        config.mem_mb or _MODEL_MB, gpus=config.gpu, threads=config.threads, minutes=config.runtime
    )
    path = files.files[HOOK_ROLE].path
    return graph.add("score", task, shard.size, setup=setup, affinity=config.name, hook=path)


def _pairs(recipe: Recipe, text: TextShard, prepared: TextShard) -> PairShard:
    if prepared == text:  # both directions then share their tasks
        text = prepared = text.model_copy(update={"columns": tuple(sorted(text.columns))})
    return PairShard(text=text, prepared=prepared, normalize=recipe.dataset.clean.normalize)


def _learn(
    graph: Graph, shards: Sequence[tuple[PairShard, int]], samples: Sequence[str], is_last: bool
) -> str:
    own = tuple(pairs for pairs, _ in shards)
    task = LearnAlignmentTask(shards=own, samples=tuple(samples), is_last=is_last)
    return graph.add("learn_alignment", task, sum(size for _, size in shards), setup=_ALIGNMENT)


def plan_keep(
    graph: Graph,
    recipe: Recipe,
    shards: Sequence[Shard],
    scores: Sequence[dict[str, str]],
    cleans: Sequence[str],
) -> list[str]:
    """`cleans`, with each output replaced that a condition judges further."""
    judged = list(cleans)
    for every in _by_group(shards):
        numbers = [n for n in every if shards[n].split == TRAIN]
        fields: dict[int, list[JudgedField]] = {}
        for name, condition in recipe.conditions(shards[every[0]].corpus).items():
            values = [
                FieldValues(name=name, text=shards[n].text, scores=scores[n].get(name))
                for n in numbers
            ]
            tops: Sequence[TopRows | None] = [None] * len(numbers)
            if condition.top and numbers:
                tops = _tops(graph, values, [shards[n].size for n in numbers], condition.top)
            for n, own, top in zip(numbers, values, tops, strict=True):
                field = JudgedField(values=own, condition=condition, top=top)
                fields.setdefault(n, []).append(field)
        for n, conditions in fields.items():
            task = KeepTask(clean=cleans[n], fields=tuple(conditions))
            judged[n] = graph.add("keep", task, shards[n].size)
    return judged


def _tops(graph: Graph, values: list[FieldValues], sizes: list[int], share: float) -> list[TopRows]:
    both = zip(values, sizes, strict=True)
    ranked = tuple(graph.add("rank", RankTask(values=own), size) for own, size in both)
    counts = graph.add("threshold", ThresholdTask(shards=ranked, share=share), sum(sizes) // 100)
    return [TopRows(ranked=own, counts=counts, shard=n) for n, own in enumerate(ranked)]
