"""The jobs that make a dataset's tokenizers and dictionaries."""

from collections.abc import Sequence
from dataclasses import dataclass

from corpusmill.config.datasets import Vocabulary
from corpusmill.config.tokenizers import (
    ArtifactConfig,
    DictionaryConfig,
    PretrainedConfig,
    Sampled,
    SpecialIdsConfig,
    TokenizerConfig,
    WordConfig,
)
from corpusmill.planning.jobs import Jobs
from corpusmill.planning.scatter import Shard
from corpusmill.recipe import Recipe
from corpusmill.stages import tasks
from loaders.dictionary import SpecialIds
from loaders.engines import Settings
from loaders.errors import InputError
from loaders.manifest import Group

_SHARDS_PER_COUNT = 8

_NO_DICTIONARY = DictionaryConfig.model_construct()


@dataclass(frozen=True)
class Training:
    """The shards of train, and which of their rows count."""

    shards: Sequence[Shard]
    kept: Sequence[tasks.Kept]

    @property
    def size(self) -> int:
        return sum(shard.size for shard in self.shards)


def plan_engine(jobs: Jobs, recipe: Recipe, key: str, train: Training) -> str:
    dataset, config = recipe.dataset, recipe.dataset.tokenizers[key]
    served = [vocabulary for vocabulary in dataset.vocabularies if vocabulary.tokenizer_key == key]
    settings = _settings(recipe, config)
    files = [recipe.resources.get(vocabulary.dictionary_key) for vocabulary in served]
    # A word tokenizer whose dictionaries are given has nothing to learn.
    is_word = isinstance(config, WordConfig)
    counts: list[str] = []
    if isinstance(config, Sampled) or (is_word and not all(files)):
        if not train.shards:
            raise InputError(
                f"datasets.{recipe.name}.{key} trains on the split `train`, which no corpus has. "
                "Add it, or use a tokenizer of type pretrained or artifact."
            )
        columns = [any(column in v.columns for v in served) for column in dataset.columns]
        counts = _counts(jobs, config, settings, columns, train)
    task = tasks.TrainTokenizer(
        name=f"datasets.{recipe.name}.{key}",
        config=config,
        options=config.model_dump_json(exclude={"path", "revision", "column"}),
        source=recipe.resources.get(key),
        counts=tuple(counts),
        dictionaries=tuple(file for file in files if file and is_word),
        special_ids=SpecialIdsConfig() if all(map(_renumbers, served)) else dataset.special_ids,
        settings=settings,
    )
    size = min(train.size, config.sample_mb * 2**20 if isinstance(config, Sampled) else train.size)
    return jobs.add("train_tokenizer", task, int(size) if counts else 0)


def _renumbers(vocabulary: Vocabulary) -> bool:
    dictionary = vocabulary.dictionary or _NO_DICTIONARY
    return dictionary.min_count is not None or dictionary.path is not None


def _settings(recipe: Recipe, config: TokenizerConfig) -> Settings:
    """As far as they are known before training."""
    shared = (SpecialIds(), recipe.dataset.symbols, recipe.dataset.clean.normalize)
    if isinstance(config, WordConfig):
        return Settings("words", *shared, config.splitter, config.lowercase)
    return Settings("sentencepiece" if config.type == "sentencepiece" else "tokenizers", *shared)


def _counts(
    jobs: Jobs, config: TokenizerConfig, settings: Settings, columns: list[bool], train: Training
) -> list[str]:
    langs = [
        tuple(lang if used else None for lang, used in zip(s.text.columns, columns, strict=True))
        for s in train.shards
    ]
    sample = None
    if isinstance(config, Sampled):
        task = tasks.Sample(
            cleans=tuple(kept.clean for kept in train.kept),
            langs=tuple(langs),
            temperature=config.temperature,
            bytes=config.sample_mb * 2**20,
        )
        sample = jobs.add("sample", task, 0)
    return [
        jobs.add(
            "count_words",
            tasks.CountWords(
                text=shard.prepared, kept=kept, langs=own, settings=settings, sample=sample
            ),
            shard.size,
        )
        for shard, kept, own in zip(train.shards, train.kept, langs, strict=True)
    ]


def plan_dictionary(
    jobs: Jobs,
    recipe: Recipe,
    vocabulary: Vocabulary,
    groups: Sequence[Group],
    engine: str,
    tokens: Sequence[str],
    train: Training,
) -> str:
    dataset, config = recipe.dataset, vocabulary.dictionary or _NO_DICTIONARY
    tokenizer = dataset.tokenizers[vocabulary.tokenizer_key]
    key = vocabulary.dictionary_key if vocabulary.dictionary else vocabulary.tokenizer_key
    columns = tuple(map(dataset.columns.index, vocabulary.columns))
    is_given = config.path or isinstance(tokenizer, ArtifactConfig)
    if config.min_count is not None and not tokens and isinstance(tokenizer, PretrainedConfig):
        raise InputError(
            f"datasets.{recipe.name}.{key} counts the split `train`, which no corpus has. Add it."
        )
    shards = [tasks.Tokens(file=f, kept=k) for f, k in zip(tokens, train.kept, strict=True)]
    # The dictionary's own job counts the first shards, so a small corpus needs no other.
    own, *others = [
        tasks.CountTokens(shards=tuple(shards[at : at + _SHARDS_PER_COUNT]), columns=columns)
        for at in range(0, 0 if is_given else len(shards), _SHARDS_PER_COUNT)
    ] or [tasks.CountTokens(shards=(), columns=columns)]
    size = train.size // (len(others) + 1)
    task = tasks.BuildDictionary(
        name=f"datasets.{recipe.name}.{key}",
        engine=engine,
        counted=tuple(jobs.add("count_tokens", other, size) for other in others),
        uncounted=own,
        min_count=config.min_count,
        file=recipe.resources[key] if config.path else None,
        artifact=recipe.resources[key] if isinstance(tokenizer, ArtifactConfig) else None,
        pad_to=config.pad_to,
        special_ids=dataset.special_ids,
        tags=tuple(dict.fromkeys(t for g in groups for c in columns for t in g.prefixes[c])),
    )
    return jobs.add("build_dictionary", task, size)
