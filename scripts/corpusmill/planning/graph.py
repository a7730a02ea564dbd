"""The tasks of one dataset, in the order of the stages."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from corpusmill.config.base import TRAIN
from corpusmill.config.tokenizers import ArtifactConfig
from corpusmill.planning.collect import Graph
from corpusmill.planning.engines import plan_engine
from corpusmill.planning.hooks import plan_hook
from corpusmill.planning.masks import plan_masks
from corpusmill.planning.resolve import split_order
from corpusmill.planning.scatter import Shard, reader_code, reader_settings, scatter
from corpusmill.planning.vocabulary import (
    PlannedEngine,
    TrainShard,
    columns_in_train,
    plan_dictionary,
    renumbers,
)
from corpusmill.readers import has_statistics
from corpusmill.recipe import Recipe
from corpusmill.stages import tasks
from loaders.errors import InputError
from loaders.manifest import Group


@dataclass(frozen=True)
class Unpublished:
    """A dataset with every task added but the last."""

    task: tasks.Publish
    size: int

    @property
    def checks(self) -> tuple[str, ...]:
        """Bad input shows in one of these at the latest."""
        return (self.task.order, *self.task.dictionaries, *self.task.statistics.values())


@dataclass(frozen=True)
class _Numbering:
    """How one column's text becomes ids."""

    engine: PlannedEngine
    dictionary: str
    renumbers: bool
    total_bytes: int

    def ids(self, graph: Graph, text: tasks.Text, lang: str, size: int) -> str:
        tokens = self.engine.tokenize(graph, text, lang, size, self.total_bytes)
        if not self.renumbers:
            return tokens
        return graph.add(
            "binarize", tasks.Binarize(tokens=tokens, dictionary=self.dictionary), size
        )


def plan_dataset(graph: Graph, recipe: Recipe, store: Path, shard_bytes: float) -> Unpublished:
    dataset, groups = recipe.dataset, recipe.dataset.groups(recipe.corpora)
    shards = scatter(graph, recipe, groups, shard_bytes)
    if dataset.holdout and all(shard.split != TRAIN for shard in shards):
        raise InputError(f"datasets.{recipe.name}.holdout needs a corpus with a split `train`.")
    prepared = [plan_hook(graph, recipe, shard, groups[shard.group].corpus) for shard in shards]
    masks = plan_masks(graph, dataset, shards, prepared)
    train = [
        TrainShard(text, shard.text.columns, kept, shard.size)
        for shard, text, kept in zip(shards, prepared, masks.kept, strict=True)
        if shard.split == TRAIN
    ]
    size = sum(shard.size for shard in shards)
    numberings = _numberings(graph, recipe, groups, train, size)

    portions: dict[str, list[tasks.Portion]] = {}
    for shard, text, kept in zip(shards, prepared, masks.kept, strict=True):
        is_train, group = shard.split == TRAIN, groups[shard.group]
        held_splits = tuple(sorted(dataset.holdout)) if is_train else ()
        ids = held_ids = _ids(graph, numberings, shard, text, shard.size)
        if held_splits and dataset.preprocess:
            held_out = tasks.HeldOut(kept=kept, splits=held_splits, prepared=text)
            held_text = plan_hook(graph, recipe, shard, group.corpus, held_out)
            held_ids = _ids(graph, numberings, shard, held_text, 0)
        task = tasks.Filter(
            ids=ids[:2],
            held_out_ids=() if held_ids == ids else held_ids[:2],
            tags=group.prefixes,
            kept=kept,
            rules=dataset.filter if is_train else None,
            evaluation=masks.evaluation if is_train else (),
            destinations=1 + len(held_splits),
        )
        filtered = graph.add("filter", task, shard.size)
        for number, split in enumerate((shard.split, *held_splits)):
            portion = tasks.Portion(
                share=tasks.Share(filtered=filtered, group=shard.group, destination=number),
                text=shard.text,
                ids=held_ids if number else ids,
                first_file=shard.first_file,
                continues=shard.origin.part.index > 0,
            )
            portions.setdefault(split, []).append(portion)
    # Within a group, held-out rows follow those of the split's own files.
    splits = {
        split: tuple(sorted(portions[split], key=lambda p: (p.share.group, p.share.destination)))
        for split in sorted(portions, key=split_order)
    }
    shares = {s: tuple(portion.share for portion in own) for s, own in splits.items()}
    publish = tasks.Publish(
        recipe=recipe,
        store=str(store),
        name=recipe.name,
        columns=dataset.columns,
        groups=tuple(groups),
        splits=splits,
        order=graph.add("sort", tasks.Sort(name=f"datasets.{recipe.name}", splits=shares), size),
        dictionaries=tuple(numbering.dictionary for numbering in numberings),
        statistics=_statistics(graph, recipe),
        hook=recipe.resources.get("preprocess"),
        function=dataset.hook_function or None,
        keep_text=dataset.keep_text,
    )
    return Unpublished(publish, size)


def _numberings(
    graph: Graph, recipe: Recipe, groups: Sequence[Group], train: Sequence[TrainShard], size: int
) -> list[_Numbering]:
    """By column."""
    dataset, numberings = recipe.dataset, []
    engines = {key: plan_engine(graph, recipe, key, train) for key in dataset.tokenizers}
    for v in dataset.vocabularies:
        engine, columns = engines[v.tokenizer_key], list(map(dataset.columns.index, v.columns))
        tokens = [
            tasks.Tokens(file=engine.tokenize(graph, c.text, c.lang, c.size, size), kept=c.kept)
            for c in columns_in_train(train, columns)
        ]
        dictionary = plan_dictionary(graph, recipe, v, groups, engine, tokens)
        is_reused = isinstance(dataset.tokenizers[v.tokenizer_key], ArtifactConfig)
        numberings += [_Numbering(engine, dictionary, is_reused or renumbers(v), size)] * len(
            columns
        )
    return numberings


def _ids(
    graph: Graph, numberings: list[_Numbering], shard: Shard, text: tasks.Text, size: int
) -> tuple[str, ...]:
    """By column, and then the prompt, which a hook may add and which has the target's ids."""
    columns = list(zip(numberings, text.columns, shard.text.columns, strict=True))
    ids = [n.ids(graph, text.column(name), lang, size // len(columns)) for n, name, lang in columns]
    if text != shard.text and len(columns) == 2:
        ids.append(
            numberings[1].ids(graph, text.column("prompt"), shard.text.columns[1], size // 8)
        )
    return tuple(ids)


def _statistics(graph: Graph, recipe: Recipe) -> dict[str, str]:
    described = {}
    for name in recipe.dataset.corpora:
        corpus, sources = recipe.corpora[name], recipe.inputs[name]
        if has_statistics(corpus):
            task = tasks.Describe(corpus=corpus, settings=reader_settings(corpus), sources=sources)
            size = sum(file.bytes for source in sources for file in source.files.values())
            described[name] = graph.add("describe", task, size, uses=reader_code(corpus))
    return described
