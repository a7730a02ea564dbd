"""The tasks of one dataset, in the order of the stages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from corpusmill.config.base import TRAIN
from corpusmill.config.recipe import Recipe
from corpusmill.config.tokenizers import ArtifactConfig
from corpusmill.planning.chat import PlannedChat
from corpusmill.planning.collect import Graph
from corpusmill.planning.engines import plan_engine
from corpusmill.planning.hooks import plan_hook
from corpusmill.planning.masks import plan_masks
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
from corpusmill.shards.counts import TrainIds
from corpusmill.shards.segments import Segmenting
from corpusmill.shards.table import PlannedShard, ShardFiles
from corpusmill.shards.text import TextShard
from corpusmill.shards.tokenized import tokenized_texts
from corpusmill.shards.verdicts import VerdictFiles
from corpusmill.stages.binarize import BinarizeTask
from corpusmill.stages.describe import DescribeTask
from corpusmill.stages.filter import FilterTask
from corpusmill.stages.inspect import InspectTask
from corpusmill.stages.preprocess import LeavingRows
from corpusmill.stages.publish import PooledShard, PublishTask, SmallDataset
from loaders.format.manifest import Group
from loaders.format.schema import LOSS, PROMPT, Schema
from loaders.text.pair_template import PairTemplate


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
        return pieces, graph.add("binarize", task, size)


def plan_dataset(
    graph: Graph, recipe: Recipe, base: Path, store: Path, shard_bytes: float
) -> Unpublished:
    dataset, groups = recipe.dataset, recipe.dataset.groups(recipe.corpora)
    shards = scatter(graph, recipe, groups, shard_bytes)
    masks = plan_masks(graph, recipe, shards, scatter_compared(graph, recipe, shard_bytes))
    prepared = masks.prepared
    train = [
        own for own in zip(shards, prepared, masks.verdicts, strict=True) if own[0].split == TRAIN
    ]
    size = sum(shard.size for shard in shards)
    made_from = {(x.file, x.index): shard for x, shard in zip(prepared, shards, strict=True)}
    numberings = _numberings(graph, recipe, groups, train, made_from, size)

    schema, chat, planned = recipe.row_schema, dataset.chat_settings, []
    for shard, text, verdicts, scores, overlaps in zip(
        shards, prepared, masks.verdicts, masks.scores, masks.overlaps, strict=True
    ):
        is_train, group = shard.split == TRAIN, groups[shard.group]
        held_splits = tuple(sorted(dataset.holdout)) if is_train else ()
        ids = held_ids = _ids(graph, schema, numberings, group, shard, text, shard.size)
        held_text = text
        if held_splits and dataset.preprocess:
            leaving = LeavingRows(verdicts=verdicts, splits=held_splits, prepared=text)
            held_text = plan_hook(graph, recipe, shard, leaving)
            made_from[held_text.file, held_text.index] = shard
            held_ids = _ids(graph, schema, numberings, group, shard, held_text, 0)
        hooked = (text, *[held_text] * len(held_splits))
        every_ids, pair_ids = (ids, *[held_ids] * len(held_splits)), {}
        if group.template and is_train:
            pair = replace(group, template="")
            pair_ids = _ids(graph, schema, numberings, pair, shard, text, shard.size)
        task = FilterTask(
            ids={side: ids[side] for side in schema.sides},
            held_out_ids={side: held_ids[side] for side in schema.sides if held_ids != ids},
            pair_ids={side: pair_ids[side] for side in schema.sides if pair_ids},
            loss=ids.get(LOSS) if chat.learn != "none" else None,
            left_out=tuple(x[LOSS] for x in every_ids if LOSS in x and chat.left_out != "accept"),
            tags=dict(zip(schema.sides, group.prefixes, strict=True)),
            verdicts=verdicts,
            rules=dataset.filter if is_train else None,
            overlaps=overlaps,
            destinations=len(hooked),
            targets=_targets(recipe, shard.text, hooked),
        )
        files = ShardFiles(
            text=shard.text,
            prepared=hooked,
            filtered=graph.add("filter", task, shard.size),
            ids=every_ids,
            scores=scores,
            first_file=shard.first_file,
        )
        planned.append(
            PlannedShard(
                files=files,
                clean=verdicts.clean,
                group=shard.group,
                splits=(shard.split, *held_splits),
                continues=shard.origin.part.index > 0,
            )
        )
    dictionaries = {side: numberings[side].dictionary for side in schema.sides}
    segmenting = Segmenting(
        row_schema=schema,
        groups=tuple(groups),
        dictionaries=tuple(dictionaries.values()),
        keep_text=dataset.keep_text,
        with_matches=bool(masks.match_sources),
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
        prepared=tuple(prepared),
        dictionaries=tuple(dictionaries.values()),
        accepts_unknown=dataset.filter.max_unknown_share is not None,
    )
    earlier = graph.upstream(inspected := graph.add("inspect", inspect, 0))
    comparisons = (x for x in graph.tasks.values() if x.rule == "compare_tokenizer")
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
        template=recipe.resources.get("chat"),
        scorers={name: recipe.resources[f"scores.{name}"] for name in dataset.scores},
        match_sources=masks.match_sources,
        earlier=tuple(x for x in graph.tasks if x in earlier or x in (*warners, inspected)),
    )
    return Unpublished(publish, size if is_small else 0, inspected, warners)


def _targets(recipe: Recipe, read: TextShard, hooked: Sequence[TextShard]) -> tuple[TextShard, ...]:
    """Return `FilterTask.targets`."""
    dataset = recipe.dataset
    if not (dataset.pairs and dataset.preprocess) or dataset.keep_text == "raw":
        return ()
    return tuple(text.column(text.columns[1]) for text in (read, *hooked))


def _numberings(
    graph: Graph,
    recipe: Recipe,
    groups: Sequence[Group],
    train: Sequence[tuple[Shard, TextShard, VerdictFiles]],
    made_from: dict[tuple[str, int], Shard],
    size: int,
) -> dict[str, _Numbering]:
    """By side. `train` has each of its shards, with its text after the hook and its verdicts."""
    dataset, numberings = recipe.dataset, dict[str, _Numbering]()
    schema, learnt, counted = recipe.row_schema, [], []
    for shard, text, verdicts in train:
        group, langs = groups[shard.group], shard.text.columns
        texts = tokenized_texts(schema, group, shard.text, text)
        sides = tuple(texts[side] for side in dataset.columns)
        counted.append(TrainShard(sides, langs, verdicts, shard.size))
        if group.template:
            # Each language is then sampled by its own rows, as it is without a template.
            sides = texts[PROMPT], text.joined(PairTemplate.of(group.template).answer)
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


def _ids(
    graph: Graph,
    schema: Schema,
    numberings: dict[str, _Numbering],
    group: Group,
    shard: Shard,
    text: TextShard,
    size: int,
) -> dict[str, str]:
    """Return the outputs that hold the ids, by column."""
    ids, specs = {}, schema.of_kind("ids")
    for name, own in tokenized_texts(schema, group, shard.text, text).items():
        number = schema.side_number(name)
        share = size // (8 if specs[name].is_optional else len(schema.sides))
        numbering, lang = numberings[schema.sides[number]], shard.text.columns[number]
        pieces, ids[name] = numbering.ids(graph, own, lang, share)
        ids |= dict.fromkeys(schema.of_kind("spans"), pieces)
    return ids


def _statistics(graph: Graph, recipe: Recipe) -> dict[str, str]:
    described = {}
    for name in recipe.dataset.corpora:
        corpus, sources = recipe.corpora[name], recipe.inputs[name]
        if has_statistics(corpus):
            task = DescribeTask(corpus=corpus, settings=reader_settings(corpus), sources=sources)
            size = sum(file.bytes for source in sources for file in source.files.values())
            described[name] = graph.add("describe", task, size, uses=reader_code(corpus))
    return described
