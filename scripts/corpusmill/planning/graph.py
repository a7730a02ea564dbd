"""The tasks of one dataset, in the order of the stages."""

import json
from dataclasses import dataclass
from pathlib import Path

from corpusmill.config.recipe import Recipe
from corpusmill.keys import class_path
from corpusmill.planning.collect import Graph
from corpusmill.planning.context import plan_context
from corpusmill.planning.judging import plan_judging
from corpusmill.planning.resolve import split_order
from corpusmill.planning.scatter import reader_code, reader_settings, scatter, scatter_compared
from corpusmill.planning.segments import plan_segments, plan_totals
from corpusmill.planning.tokenizing import TokenizingPlan, plan_numberings
from corpusmill.planning.vocabulary import PlannedEngine
from corpusmill.readers import has_statistics
from corpusmill.rules.base import TokenRule
from corpusmill.shards.segments import Segmenting
from corpusmill.shards.task import JobSetup
from corpusmill.stages.compare_tokenizer import CompareTokenizerTask
from corpusmill.stages.describe import DescribeTask
from corpusmill.stages.inspect import InspectTask
from corpusmill.stages.publish import PooledShard, PublishTask, SmallDataset


@dataclass(frozen=True)
class Unpublished:
    """A dataset with every task added but the last."""

    task: PublishTask
    size: int  # of the text whose segments it writes itself
    inspected: str  # the output of `inspect`
    warners: tuple[str, ...]  # the outputs that it waits for only to record their warnings

    @property
    def checks(self) -> tuple[str, ...]:
        """Bad input shows in one of these at the latest."""
        described = *self.task.dictionaries.values(), *self.task.statistics.values()
        return (self.task.totals, *described, self.inspected)


def plan_dataset(
    graph: Graph, recipe: Recipe, base: Path, store: Path, shard_bytes: float
) -> Unpublished:
    dataset, groups = recipe.dataset, recipe.dataset.groups(recipe.corpora)
    sources = scatter(graph, recipe, groups, shard_bytes)
    judged = plan_judging(graph, recipe, sources, scatter_compared(graph, recipe, shard_bytes))
    schema, size = recipe.row_schema, sum(source.size for source in sources)
    made_from = {(x.shard.prepared.file, x.shard.prepared.index): x.source for x in judged.shards}
    train = [x for x in judged.shards if x.shard.is_train and not x.source.origin.corpus.has_ids]
    numberings = plan_numberings(graph, recipe, groups, train, made_from, size)
    token_rules = tuple(rule for rule in dataset.rules() if isinstance(rule, TokenRule))
    tokenizing = TokenizingPlan(graph, recipe, schema, groups, numberings, made_from, token_rules)
    planned = list(map(tokenizing.filtered, judged.shards))
    if dataset.context:
        texts = plan_context(graph, dataset.context, judged.shards, planned)
        planned = list(map(tokenizing.with_texts, judged.shards, planned, texts))
    dictionaries = {side: numberings[side].dictionary for side in schema.sides}
    segmenting = Segmenting(
        row_schema=schema,
        groups=tuple(groups),
        dictionaries=tuple(dictionaries.values()),
        keep_text=dataset.keep_text,
        with_matches=bool(judged.match_sources),
        segment_bytes=dataset.segment_bytes,
    )
    segments: SmallDataset | tuple[PooledShard, ...]
    if is_small := size <= dataset.segment_bytes:
        segments = SmallDataset(segmenting=segmenting, shards=tuple(planned))
    else:
        segments = plan_segments(graph, segmenting, planned, store)
    totals = plan_totals(graph, recipe, planned)
    inspect = InspectTask(
        recipe=recipe,
        name=recipe.name,
        groups=tuple(groups),
        shards=tuple(planned),
        prepared=tuple(outcome.shard.prepared for outcome in judged.shards),
        dictionaries=tuple(dictionaries.values()),
        settings=_inspected_settings(recipe),
    )
    setup = None
    if dataset.context and dataset.context.mark:  # it then opens each tokenizer
        engines = (x.engine for x in numberings.values() if isinstance(x.engine, PlannedEngine))
        setup = JobSetup(max(engine.setup.memory_mb for engine in engines))
    earlier = graph.upstream(inspected := graph.add(inspect, 0, setup=setup))
    comparisons = (x for x in graph.tasks.values() if x.stage == class_path(CompareTokenizerTask))
    warners = tuple(x.output for x in comparisons if earlier.issuperset(x.inputs))
    publish = PublishTask(
        recipe=recipe,
        base=str(base),
        store=str(store),
        name=recipe.name,
        row_schema=schema,
        groups=tuple(groups),
        splits=tuple(sorted({x for shard in planned for x in shard.splits}, key=split_order)),
        totals=totals,
        segments=segments,
        shards=tuple(planned),
        keep_text=dataset.keep_text,
        dictionaries=dictionaries,
        statistics=_statistics(graph, recipe),
        hook=recipe.resources.get("preprocess"),
        function=dataset.hook_function or None,
        edits={
            x.key: x.model_dump(mode="json") if x.is_for_all_text else None
            for x in dataset.edit.chain
        },
        template=recipe.resources.get("chat"),
        scorers={name: recipe.resources[f"scores.{name}"] for name in dataset.scores},
        match_sources=judged.match_sources,
        earlier=tuple(x for x in graph.tasks if x in earlier or x in (*warners, inspected)),
    )
    return Unpublished(publish, size if is_small else 0, inspected, warners)


def _inspected_settings(recipe: Recipe) -> str:
    dataset = recipe.dataset.model_dump(mode="json", include={"chat", "clean", "context", "filter"})
    corpora = [recipe.corpora[name].clean for name in recipe.dataset.corpora]
    by_corpus = [clean and clean.model_dump(mode="json") for clean in corpora]
    return json.dumps([dataset, by_corpus, recipe.only_warns], sort_keys=True)


def _statistics(graph: Graph, recipe: Recipe) -> dict[str, str]:
    described = {}
    for name in recipe.dataset.corpora:
        corpus, sources = recipe.corpora[name], recipe.inputs[name]
        if has_statistics(corpus):
            task = DescribeTask(corpus=corpus, settings=reader_settings(corpus), sources=sources)
            size = sum(file.bytes for source in sources for file in source.files.values())
            described[name] = graph.add(task, size, uses=reader_code(corpus))
    return described
