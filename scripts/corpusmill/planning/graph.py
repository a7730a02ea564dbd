"""The tasks of one dataset, in the order of the stages."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from corpusmill.config.recipe import Recipe
from corpusmill.keys import class_path
from corpusmill.planning.chat import PlannedChat
from corpusmill.planning.collect import Graph
from corpusmill.planning.context import plan_context
from corpusmill.planning.editing import plan_hook
from corpusmill.planning.engines import plan_engine
from corpusmill.planning.given_ids import plan_stored_texts, plan_taking
from corpusmill.planning.judging import ShardOutcome, plan_judging
from corpusmill.planning.resolve import split_order
from corpusmill.planning.scatter import (
    Shard,
    reader_code,
    reader_settings,
    scatter,
    scatter_compared,
)
from corpusmill.planning.segments import plan_segments, plan_totals
from corpusmill.planning.vocabulary import (
    PlannedEngine,
    TrainShard,
    columns_in_train,
    plan_dictionary,
    renumbers,
)
from corpusmill.readers import has_statistics
from corpusmill.rules.base import TokenRule
from corpusmill.shards.counts import TrainIds
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.segments import Segmenting
from corpusmill.shards.table import PlannedShard, ShardFiles
from corpusmill.shards.task import JobSetup
from corpusmill.shards.text import TextShard
from corpusmill.shards.tokenized import tokenized_texts
from corpusmill.stages.binarize import BinarizeTask
from corpusmill.stages.compare_tokenizer import CompareTokenizerTask
from corpusmill.stages.describe import DescribeTask
from corpusmill.stages.filter import FilterTask
from corpusmill.stages.inspect import InspectTask
from corpusmill.stages.preprocess import LeavingRows
from corpusmill.stages.publish import PooledShard, PublishTask, SmallDataset
from corpusmill.tokenizers.config import ArtifactConfig
from loaders.format.manifest import Group
from loaders.format.schema import PROMPT, TARGET, Schema
from loaders.text.pair_template import PairTemplate, for_rejected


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


@dataclass(frozen=True)
class _Numbering:
    """How one column's text becomes ids."""

    engine: PlannedEngine | PlannedChat
    dictionary: str
    renumbers: bool
    total_bytes: int

    def ids(self, graph: Graph, text: TextShard, lang: str, size: int) -> tuple[str, str]:
        """The outputs that hold its pieces, and its ids."""
        pieces = self.engine.tokenize(graph, text, lang, size, self.total_bytes)
        if not self.renumbers:
            return pieces, pieces
        task = BinarizeTask(pieces=pieces, dictionary=self.dictionary)
        return pieces, graph.add(task, size)


def plan_dataset(
    graph: Graph, recipe: Recipe, base: Path, store: Path, shard_bytes: float
) -> Unpublished:
    dataset, groups = recipe.dataset, recipe.dataset.groups(recipe.corpora)
    sources = scatter(graph, recipe, groups, shard_bytes)
    judged = plan_judging(graph, recipe, sources, scatter_compared(graph, recipe, shard_bytes))
    schema, size = recipe.row_schema, sum(source.size for source in sources)
    made_from = {(x.shard.prepared.file, x.shard.prepared.index): x.source for x in judged.shards}
    train = [x for x in judged.shards if x.shard.is_train and not x.source.origin.corpus.has_ids]
    numberings = _numberings(graph, recipe, groups, train, made_from, size)
    token_rules = tuple(rule for rule in dataset.rules() if isinstance(rule, TokenRule))
    tokenizing = _Tokenizing(graph, recipe, schema, groups, numberings, made_from, token_rules)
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


@dataclass(frozen=True)
class _Tokenizing:
    """It adds the tasks from a shard's prepared text to its rows by length."""

    graph: Graph
    recipe: Recipe
    schema: Schema
    groups: Sequence[Group]
    numberings: dict[str, _Numbering]  # by side
    made_from: dict[tuple[str, int], Shard]  # as for `PlannedChat`
    rules: tuple[TokenRule, ...]

    def filtered(self, outcome: ShardOutcome) -> PlannedShard:
        shard, dataset, sides = outcome.shard, self.recipe.dataset, self.schema.sides
        group, chat = self.groups[shard.group], dataset.chat_settings
        ids = held_ids = self._ids(group, shard.prepared, shard.size)
        held_splits, held_text = (
            tuple(sorted(dataset.holdout)) if shard.is_train else (),
            shard.prepared,
        )
        if held_splits and dataset.preprocess:
            leaving = LeavingRows(
                verdicts=outcome.verdicts, splits=held_splits, prepared=shard.prepared
            )
            held_text = plan_hook(self.graph, self.recipe, shard, outcome.source, leaving)
            self.made_from[held_text.file, held_text.index] = outcome.source
            held_ids = self._ids(group, held_text, 0)
        # These two are by destination.
        texts = (shard.prepared, *[held_text] * len(held_splits))
        every_ids = (ids, *[held_ids] * len(held_splits))
        pair_ids = {}
        if group.template and shard.is_train:
            pair_ids = self._ids(replace(group, template=""), shard.prepared, shard.size)
        spans = [tuple(x[name] for name in self.schema.of_kind("spans")) for x in every_ids]
        task = FilterTask(
            ids={side: ids[side] for side in sides},
            held_out_ids={side: held_ids[side] for side in sides if held_ids != ids},
            held_out_text=held_text if held_ids != ids else None,
            pair_ids={side: pair_ids[side] for side in sides if pair_ids},
            losses=spans[0] if shard.is_train and chat.learn != "none" else (),
            left_out=() if chat.left_out == "accept" else tuple(spans),
            tags=dict(zip(sides, group.prefixes, strict=True)),
            verdicts=outcome.verdicts,
            has_matches=outcome.has_matches,
            rules=self.rules if shard.is_train else (),
            overlaps=outcome.overlaps,
            edited=None if shard.edited == shard.read else shard.edited.file,
            destinations=len(texts),
            targets=self._targets(shard, texts),
        )
        if outcome.source.origin.corpus.has_ids:
            texts = plan_stored_texts(
                self.graph,
                outcome,
                ids,
                {side: self.numberings[side].dictionary for side in sides},
                destinations=len(texts),
                keeps_text=bool(dataset.keep_text),
            )
        files = ShardFiles(
            text=shard.read,
            prepared=texts,
            filtered=self.graph.add(task, shard.size),
            ids=every_ids,
            scores=shard.scores,
            first_file=outcome.source.first_file,
        )
        return PlannedShard(
            files=files,
            clean=outcome.clean,
            group=shard.group,
            splits=(shard.split, *held_splits),
            earlier_part=outcome.earlier_part,
        )

    def with_texts(
        self, outcome: ShardOutcome, shard: PlannedShard, texts: tuple[TextShard, ...]
    ) -> PlannedShard:
        """Return a filtered shard whose rows have these texts, by destination, and their ids."""
        if texts == shard.files.prepared:
            return shard
        group, sides = self.groups[shard.group], self.schema.sides
        self.made_from.update({(text.file, text.index): outcome.source for text in texts})
        ids = [self._ids(group, x, outcome.shard.size * (x == texts[0])) for x in texts]
        judging = self.graph.arguments[self.graph.tasks[shard.files.filtered].key]
        counting = {
            "ids": {side: ids[0][side] for side in sides},
            "held_out_ids": {side: ids[-1][side] for side in sides if ids[-1] != ids[0]},
            "verdicts": shard.files.filtered,
            "pair_ids": {},
            "rules": (),
        }
        filtered = self.graph.add(judging.model_copy(update=counting), outcome.shard.size)
        files = {"prepared": texts, "ids": tuple(ids), "filtered": filtered}
        return shard.model_copy(update={"files": shard.files.model_copy(update=files)})

    def _ids(self, group: Group, prepared: TextShard, size: int) -> dict[str, str]:
        """Return the outputs that hold the ids and the spans, by column."""
        schema, ids = self.schema, dict[str, str]()
        for name, text in tokenized_texts(schema, group, prepared).items():
            side = schema.side_number(name)
            share = size // (8 if schema.of_kind("ids")[name].is_optional else len(schema.sides))
            numbering = self.numberings[schema.sides[side]]
            if (source := self.made_from[text.file, text.index]).origin.corpus.has_ids:
                ids[name] = plan_taking(self.graph, source, text, numbering.dictionary, share)
                continue
            pieces, ids[name] = numbering.ids(self.graph, text, group.langs[side], share)
            ids |= dict.fromkeys(schema.spans_of(name), pieces)
        return ids

    def _targets(self, shard: DatasetShard, texts: Sequence[TextShard]) -> tuple[TextShard, ...]:
        """Return `FilterTask.targets`."""
        is_stored_as_read = shard.prepared == shard.read or self.recipe.dataset.keep_text == "raw"
        if TARGET not in self.schema.roles or is_stored_as_read:
            return ()
        side = self.schema.roles.index(TARGET)
        return tuple(text.column(text.columns[side]) for text in (shard.read, *texts))


def _numberings(
    graph: Graph,
    recipe: Recipe,
    groups: Sequence[Group],
    train: Sequence[ShardOutcome],
    made_from: dict[tuple[str, int], Shard],
    size: int,
) -> dict[str, _Numbering]:
    """Return them by side."""
    dataset, numberings = recipe.dataset, dict[str, _Numbering]()
    schema, learnt, counted = recipe.row_schema, [], []
    for shard, verdicts in ((outcome.shard, outcome.verdicts) for outcome in train):
        group, langs, text = groups[shard.group], shard.langs, shard.prepared
        texts = tokenized_texts(schema, group, text)
        sides = tuple(texts[side] for side in dataset.columns)
        counted.append(TrainShard(sides, langs, verdicts, shard.size))
        if group.template:
            # Each language is then sampled by its own rows, as it is without a template.
            answer = PairTemplate.of(group.template).answer
            sides = texts[PROMPT], text.joined(answer)
            if schema.is_preference:
                sides += (text.joined(for_rejected(answer)),)
        learnt.append(TrainShard(sides, langs, verdicts, shard.size))
    engines = {key: plan_engine(graph, recipe, key, learnt) for key in dataset.tokenizers}
    for v in dataset.vocabularies:
        engine, columns = engines[v.tokenizer_key], list(map(dataset.columns.index, v.columns))
        tokenizer: PlannedEngine | PlannedChat = engine
        if dataset.chat:
            tokenizer = PlannedChat(recipe, engine, made_from)
        tokens = [
            TrainIds(
                file=tokenizer.tokenize(graph, c.text, c.lang, c.size, size), verdicts=c.verdicts
            )
            for c in columns_in_train(counted, columns)
        ]
        dictionary = plan_dictionary(graph, recipe, v, groups, engine, tokens)
        is_reused = isinstance(dataset.tokenizers[v.tokenizer_key], ArtifactConfig)
        numbering = _Numbering(tokenizer, dictionary, is_reused or renumbers(v), size)
        numberings |= dict.fromkeys(v.columns, numbering)
    return numberings


def _statistics(graph: Graph, recipe: Recipe) -> dict[str, str]:
    described = {}
    for name in recipe.dataset.corpora:
        corpus, sources = recipe.corpora[name], recipe.inputs[name]
        if has_statistics(corpus):
            task = DescribeTask(corpus=corpus, settings=reader_settings(corpus), sources=sources)
            size = sum(file.bytes for source in sources for file in source.files.values())
            described[name] = graph.add(task, size, uses=reader_code(corpus))
    return described
