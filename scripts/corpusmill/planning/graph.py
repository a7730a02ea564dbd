"""The jobs of one dataset, in the order of the stages."""

from dataclasses import dataclass
from pathlib import Path

from corpusmill.config.base import TRAIN
from corpusmill.config.datasets import Dataset
from corpusmill.planning.jobs import Jobs
from corpusmill.planning.masks import plan_masks
from corpusmill.planning.resolve import split_order
from corpusmill.planning.scatter import Shard, reader_settings, scatter
from corpusmill.planning.vocabulary import Training, plan_dictionary, plan_engine
from corpusmill.readers import has_statistics
from corpusmill.recipe import Recipe
from corpusmill.stages import tasks
from loaders.errors import InputError


@dataclass(frozen=True)
class Unpublished:
    """A dataset with every job added but the last."""

    task: tasks.Publish
    size: int


def plan_dataset(jobs: Jobs, recipe: Recipe, store: Path, shard_bytes: float) -> Unpublished:
    dataset, groups = recipe.dataset, recipe.dataset.groups(recipe.corpora)
    shards = scatter(jobs, recipe, groups, shard_bytes)
    train = [number for number, shard in enumerate(shards) if shard.split == TRAIN]
    if dataset.holdout and not train:
        raise InputError(f"datasets.{recipe.name}.holdout needs a corpus with a split `train`.")
    masks = plan_masks(jobs, dataset, shards)
    training = Training([shards[n] for n in train], [masks.kept[n] for n in train])

    by_key = {key: plan_engine(jobs, recipe, key, training) for key in dataset.tokenizers}
    engines = [by_key[v.tokenizer_key] for v in dataset.vocabularies for _ in v.columns]
    tokens = [_tokenize(jobs, shard, engines) for shard in shards]
    dictionaries: list[str] = []
    for v in dataset.vocabularies:
        engine, counted = by_key[v.tokenizer_key], [tokens[n] for n in train]
        made = plan_dictionary(jobs, recipe, v, groups, engine, counted, training)
        dictionaries += [made] * len(v.columns)

    portions: dict[str, list[tasks.Portion]] = {}
    for shard, file, kept in zip(shards, tokens, masks.kept, strict=True):
        prefixes = groups[shard.group].prefixes
        binarize = tasks.Binarize(tokens=file, dictionaries=tuple(dictionaries), prefixes=prefixes)
        ids = jobs.add("binarize", binarize, shard.size)
        for split, portion in _filter(jobs, dataset, shard, ids, kept, masks.evaluation):
            portions.setdefault(split, []).append(portion)
    # Within a group, held-out rows follow those of the split's own files.
    splits = {
        split: tuple(sorted(portions[split], key=lambda p: (p.share.group, p.share.destination)))
        for split in sorted(portions, key=split_order)
    }
    size = sum(shard.size for shard in shards)
    shares = {s: tuple(portion.share for portion in own) for s, own in splits.items()}
    publish = tasks.Publish(
        recipe=recipe,
        store=str(store),
        name=recipe.name,
        columns=dataset.columns,
        groups=tuple(groups),
        splits=splits,
        order=jobs.add("sort", tasks.Sort(name=f"datasets.{recipe.name}", splits=shares), size),
        dictionaries=tuple(dictionaries),
        statistics=_statistics(jobs, recipe),
        hook=recipe.resources.get("preprocess"),
        function=dataset.hook_function or None,
        keep_text=dataset.keep_text,
    )
    return Unpublished(publish, size)


def _tokenize(jobs: Jobs, shard: Shard, engines: list[str]) -> str:
    text, langs = shard.prepared, shard.text.columns
    if text != shard.text and len(engines) == 2:  # a hook may add a prompt, in the target's ids
        text = text.model_copy(update={"columns": (*text.columns, "prompt")})
        engines, langs = [*engines, engines[1]], (*langs, langs[1])
    task = tasks.Tokenize(text=text, engines=tuple(engines), langs=langs)
    return jobs.add("tokenize", task, shard.size)


def _filter(
    jobs: Jobs,
    dataset: Dataset,
    shard: Shard,
    ids: str,
    kept: tasks.Kept,
    evaluation: tuple[str, ...],
) -> list[tuple[str, tasks.Portion]]:
    """Return what the shard gives to each split."""
    is_train = shard.split == TRAIN
    splits = (shard.split, *sorted(dataset.holdout if is_train else ()))
    task = tasks.Filter(
        ids=ids,
        kept=kept,
        rules=dataset.filter if is_train else None,
        evaluation=evaluation if is_train else (),
        destinations=len(splits),
    )
    filtered = jobs.add("filter", task, shard.size)
    return [
        (
            split,
            tasks.Portion(
                share=tasks.Share(filtered=filtered, group=shard.group, destination=number),
                text=shard.text,
                ids=ids,
                first_file=shard.first_file,
            ),
        )
        for number, split in enumerate(splits)
    ]


def _statistics(jobs: Jobs, recipe: Recipe) -> dict[str, str]:
    described = {}
    for name in recipe.dataset.corpora:
        corpus, sources = recipe.corpora[name], recipe.inputs[name]
        if has_statistics(corpus):
            task = tasks.Describe(corpus=corpus, settings=reader_settings(corpus), sources=sources)
            size = sum(file.bytes for source in sources for file in source.files.values())
            described[name] = jobs.add("describe", task, size)
    return described
