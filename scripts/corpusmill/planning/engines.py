"""The tasks that make a dataset's tokenizers."""

from collections.abc import Sequence

from corpusmill.config.tokenizers import (
    ArtifactConfig,
    PretrainedConfig,
    Sampled,
    SpecialIdsConfig,
    TokenizerConfig,
    WordConfig,
)
from corpusmill.planning.collect import Graph
from corpusmill.planning.vocabulary import PlannedEngine, TrainShard, columns_in_train, renumbers
from corpusmill.recipe import Recipe, Source
from corpusmill.stages import tasks
from loaders.dictionary import SpecialIds
from loaders.engines import SENTENCEPIECE, SETTINGS, TOKENIZER_JSON, WORDS, Settings
from loaders.errors import InputError

_MEMORY_PER_BYTE = 100  # of a tokenizer's file, once it is parsed, loaded and indexed
_BYTES_PER_PIECE = 50
_SPACY_MB = 700  # it imports torch


def plan_engine(
    graph: Graph, recipe: Recipe, key: str, train: Sequence[TrainShard]
) -> PlannedEngine:
    dataset, config = recipe.dataset, recipe.dataset.tokenizers[key]
    served = [vocabulary for vocabulary in dataset.vocabularies if vocabulary.tokenizer_key == key]
    name, source = f"datasets.{recipe.name}.{key}", recipe.resources.get(key)
    settings = _settings(recipe, config)
    files = [recipe.resources.get(vocabulary.dictionary_key) for vocabulary in served]
    # A word tokenizer whose dictionaries are given has nothing to learn.
    is_word = isinstance(config, WordConfig)
    counts: list[str] = []
    if isinstance(config, Sampled) or (is_word and not all(files)):
        if not train:
            raise InputError(
                f"{name} trains on the split `train`, which no corpus has. "
                "Add it, or use a tokenizer of type pretrained or artifact."
            )
        columns = [dataset.columns.index(column) for v in served for column in v.columns]
        counts = _counts(graph, config, settings, columns, train)
    task = tasks.TrainTokenizer(
        name=name,
        config=config,
        options=config.model_dump_json(exclude={"path", "revision", "column"}),
        source=source,
        counts=tuple(counts),
        dictionaries=tuple(file for file in files if file and is_word),
        special_ids=SpecialIdsConfig() if all(map(renumbers, served)) else dataset.special_ids,
        settings=settings,
    )
    size = sum(shard.size for shard in train) if counts else 0
    size = min(size, int(config.sample_mb * 2**20)) if isinstance(config, Sampled) else size
    library = _library(config, source, settings)
    model_mb = _model_mb(config, source) + _SPACY_MB * ("spacy" in library)
    output = graph.add("train_tokenizer", task, size, uses=library, model_mb=model_mb)
    return PlannedEngine(output, name, library, model_mb)


def _settings(recipe: Recipe, config: TokenizerConfig) -> Settings:
    """As far as they are known before training."""
    shared = (SpecialIds(), recipe.dataset.symbols, recipe.dataset.clean.normalize)
    if isinstance(config, WordConfig):
        return Settings("words", *shared, config.splitter, config.lowercase)
    return Settings("sentencepiece" if config.type == "sentencepiece" else "tokenizers", *shared)


def _library(config: TokenizerConfig, source: Source | None, settings: Settings) -> list[str]:
    """The library that the tokenizer runs on, if any."""
    if source and isinstance(config, ArtifactConfig):
        settings = Settings.from_bytes(source.files[SETTINGS].checked().read_bytes())
    if source and isinstance(config, PretrainedConfig) and SENTENCEPIECE in source.files:
        return ["sentencepiece"]
    if settings.library == "words":
        return ["spacy"] if settings.splitter == "spacy" else []
    return [settings.library]


def _model_mb(config: TokenizerConfig, source: Source | None) -> int:
    files = source.files if source else {}
    size = sum(
        files[name].bytes for name in (SENTENCEPIECE, TOKENIZER_JSON, WORDS) if name in files
    )
    size += config.vocab_size * _BYTES_PER_PIECE if isinstance(config, Sampled) else 0
    return _MEMORY_PER_BYTE * size // 2**20


def _counts(
    graph: Graph,
    config: TokenizerConfig,
    settings: Settings,
    columns: list[int],
    train: Sequence[TrainShard],
) -> list[str]:
    sample = None
    if isinstance(config, Sampled):
        task = tasks.Sample(
            verdicts=tuple(shard.kept.mask or shard.kept.clean for shard in train),
            langs=tuple(
                tuple(lang if n in columns else None for n, lang in enumerate(shard.langs))
                for shard in train
            ),
            temperature=config.temperature,
            bytes=config.sample_mb * 2**20,
        )
        sample = graph.add("sample", task, 0)
    counted, is_spacy = columns_in_train(train, columns), settings.splitter == "spacy"
    total_bytes = sum(column.size for column in counted)
    return [
        graph.add(
            "count_words",
            tasks.CountWords(
                text=column.text,
                kept=column.kept,
                lang=column.lang,
                settings=settings,
                sample=sample,
                total_bytes=total_bytes,
            ),
            column.size,
            uses=["spacy"] * is_spacy,
            model_mb=_SPACY_MB * is_spacy,
        )
        for column in counted
    ]
