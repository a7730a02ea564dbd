"""The tasks that make a dataset's tokenizers."""

import re
from collections.abc import Sequence
from pathlib import Path

from corpusmill.config.recipe import InputFiles, Recipe
from corpusmill.planning.collect import Graph
from corpusmill.planning.vocabulary import PlannedEngine, TrainShard, columns_in_train, renumbers
from corpusmill.shards.reduction import Branches, reduced
from corpusmill.shards.task import JobSetup
from corpusmill.shards.text import TextShard
from corpusmill.stages.compare_tokenizer import CompareTokenizerTask
from corpusmill.stages.count_words import CountWordsTask, SumWordsTask
from corpusmill.stages.sample import SampleTask
from corpusmill.stages.train_tokenizer import TrainTokenizerTask
from corpusmill.tokenizers.bpe.patterns import Pattern
from corpusmill.tokenizers.config import (
    ArtifactConfig,
    ByteLevelConfig,
    PretrainedConfig,
    Sampled,
    SpecialIdsConfig,
    TokenizerConfig,
    WordConfig,
)
from corpusmill.tokenizers.layouts import MODELS
from corpusmill.tokenizers.overruling import transformers_version
from loaders.dictionary import SpecialIds
from loaders.errors import InputError
from loaders.text.engines import SENTENCEPIECE, SETTINGS, TOKENIZER_JSON, WORDS, Settings

_MEMORY_PER_BYTE = 100  # of a tokenizer's file, once it is parsed, loaded and indexed
_BYTES_PER_PIECE = 50
_SPACY_MB = 700  # it imports torch
# On the fastest paths, less text than this would not repay loading the tokenizer in another job.
_FAST_JOB_MB = 24
_COMPARED_LANGUAGES = 16

_GIGATOKEN = ("awkward", "gigatoken.gigatoken_rs")
_WORD_CACHE = ("corpusmill.tokenizers.fast.cache",)
_WORD_TABLE = ("corpusmill.tokenizers.fast.table",)
_PATTERNS = ("corpusmill.tokenizers.bpe.pattern_kernels",)
_MERGES = ("corpusmill.tokenizers.bpe.merges",)
_STEP = re.compile(rb'"type":\s*"(\w+)"')


def plan_engine(
    graph: Graph, recipe: Recipe, key: str, train: Sequence[TrainShard]
) -> PlannedEngine:
    dataset, config = recipe.dataset, recipe.dataset.tokenizers[key]
    served = [vocabulary for vocabulary in dataset.vocabularies if vocabulary.tokenizer_key == key]
    name, source = f"datasets.{recipe.name}.{key}", recipe.resources.get(key)
    settings = _settings(recipe, config)
    files = [recipe.resources.get(vocabulary.dictionary_key) for vocabulary in served]
    # A word tokenizer whose dictionaries are given has nothing to learn.
    is_word, is_bytelevel = isinstance(config, WordConfig), isinstance(config, ByteLevelConfig)
    counts: list[str] = []
    columns = [dataset.columns.index(column) for v in served for column in v.columns]
    extended = _extended(name, config, source)
    sampling = _sampling(config)
    if sampling or (is_word and not all(files)):
        if not train:
            raise InputError(
                f"{name} trains on the split `train`, which no corpus has. "
                "Add it, or use a tokenizer of type pretrained or artifact as it is."
            )
        is_chat = dataset.row_kind.is_chat
        counts = _counts(graph, name, config, settings, extended, columns, train, is_chat)
    size = sum(shard.size for shard in train) if counts else 0
    size = min(size, int(sampling.sample_mb * 2**20)) if sampling else size
    library = _library(config, source, settings)
    model_mb = _model_mb(config, source) + (_SPACY_MB if "spacy" in library else 0)

    def add(branches: Branches[str]) -> str:
        summed = (*branches.items, *branches.outputs)
        if not branches.is_root:
            return graph.add(
                SumWordsTask(counts=summed), min(size, sum(graph.tasks[x].size for x in summed))
            )
        task = TrainTokenizerTask(
            name=name,
            config=config,
            options=config.model_dump_json(exclude={"path", "revision", "column"}),
            source=source,
            counts=summed,
            verdicts=tuple(shard.verdicts for shard in train if counts),
            dictionaries=tuple(file for file in files if file and is_word),
            special_ids=SpecialIdsConfig() if all(map(renumbers, served)) else dataset.special_ids,
            settings=settings,
            has_two_sides=is_bytelevel and dataset.row_kind.is_pair and not dataset.template,
        )
        kernels = _MERGES if is_bytelevel or extended else ()
        return graph.add(task, size, uses=library, setup=JobSetup(model_mb, kernels))

    output = reduced(counts, str, add)
    keeps_ids = isinstance(config, PretrainedConfig) and not all(map(renumbers, served))
    if source and keeps_ids and not extended and train and transformers_version():
        comparison = CompareTokenizerTask(
            name=name,
            engine=output,
            source=source,
            texts=_compared_texts(train, columns),
            is_chat=dataset.row_kind.is_chat,
            transformers=transformers_version(),
        )
        graph.add(comparison, 0, uses=library, setup=JobSetup(3 * model_mb))
    return PlannedEngine(output, name, library, _setup(source, library, model_mb))


def _sampling(config: TokenizerConfig) -> Sampled | None:
    """Return how it learns tokens from a sample of the text, if it does."""
    if isinstance(config, PretrainedConfig):
        return config.extension
    return config if isinstance(config, Sampled) else None


def _extended(name: str, config: TokenizerConfig, source: InputFiles | None) -> InputFiles | None:
    """Return the files of a pretrained tokenizer that is to learn more tokens."""
    if not (source and isinstance(config, PretrainedConfig) and config.extend):
        return None
    if TOKENIZER_JSON not in source.files:
        raise InputError(
            f"{name}: `extend` needs a {TOKENIZER_JSON}, and {config.path} has none. Name a folder "
            "that save_pretrained() has written one to, or leave `extend` out."
        )
    return source


def _compared_texts(train: Sequence[TrainShard], columns: list[int]) -> tuple[TextShard, ...]:
    """The first shard of each of a few languages."""
    found: dict[str, TextShard] = {}
    for column in columns_in_train(train, columns):
        found.setdefault(column.lang, column.text)
    return tuple(found.values())[:_COMPARED_LANGUAGES]


def _setup(source: InputFiles | None, library: list[str], model_mb: int) -> JobSetup:
    """By the path that the tokenizer is likely to take. A wrong guess costs only time."""
    if library == ["spacy"]:
        return JobSetup(model_mb)
    if library == ["sentencepiece"]:
        return JobSetup(model_mb, _WORD_CACHE, _FAST_JOB_MB)
    content = b""
    if source and TOKENIZER_JSON in source.files:
        content = Path(source.files[TOKENIZER_JSON].path).read_bytes()
    steps = _STEP.findall(content.partition(b'"vocab"')[0])
    if library and (not source or (b"ByteLevel" in steps and steps.count(b"Split") < 2)):
        return JobSetup(model_mb, _GIGATOKEN, _FAST_JOB_MB)
    return JobSetup(model_mb, _WORD_CACHE)


def _settings(recipe: Recipe, config: TokenizerConfig) -> Settings:
    """Return the engine's settings, as far as they are known before training."""
    shared = (SpecialIds(), recipe.dataset.symbols, recipe.dataset.clean.normalize)
    if isinstance(config, WordConfig):
        return Settings("words", *shared, config.splitter, config.lowercase)
    return Settings("sentencepiece" if config.type == "sentencepiece" else "tokenizers", *shared)


def _library(config: TokenizerConfig, source: InputFiles | None, settings: Settings) -> list[str]:
    """The library that the tokenizer runs on, if any."""
    if source and isinstance(config, ArtifactConfig):
        settings = Settings.from_bytes(source.files[SETTINGS].checked().read_bytes())
    if source and isinstance(config, PretrainedConfig) and TOKENIZER_JSON not in source.files:
        return ["sentencepiece"]
    if settings.library == "words":
        return ["spacy"] if settings.splitter == "spacy" else []
    return [settings.library.removesuffix("+vocab")]


def _model_mb(config: TokenizerConfig, source: InputFiles | None) -> int:
    files = source.files if source else {}
    size = sum(
        files[name].bytes
        for name in (SENTENCEPIECE, TOKENIZER_JSON, WORDS, *MODELS)
        if name in files
    )
    if sampling := _sampling(config):
        size += sampling.tokens_to_learn * _BYTES_PER_PIECE
    return _MEMORY_PER_BYTE * size // 2**20


def _counts(
    graph: Graph,
    name: str,
    config: TokenizerConfig,
    settings: Settings,
    extended: InputFiles | None,
    columns: list[int],
    train: Sequence[TrainShard],
    is_chat: bool,
) -> list[str]:
    sample = None
    if sampling := _sampling(config):
        task = SampleTask(
            verdicts=tuple(shard.verdicts for shard in train),
            langs=tuple(
                tuple(lang if n in columns else None for n, lang in enumerate(shard.langs))
                for shard in train
            ),
            temperature=sampling.temperature,
            bytes=sampling.sample_mb * 2**20,
        )
        sample = graph.add(task, 0)
    counted, is_spacy = columns_in_train(train, columns), settings.splitter == "spacy"
    pattern, setup = None, JobSetup(0, _WORD_TABLE)
    if isinstance(config, ByteLevelConfig):
        pattern = Pattern(name=config.pattern, digits=config.digits)
        setup = JobSetup(0, _PATTERNS)
    elif extended or is_spacy:
        setup = JobSetup(_model_mb(config, extended) + (_SPACY_MB if is_spacy else 0))
    uses = ["spacy"] if is_spacy else []
    if pattern or extended:
        uses = ["tokenizers"]
    total_bytes = sum(column.size for column in counted)
    return [
        graph.add(
            CountWordsTask(
                text=column.text,
                verdicts=column.verdicts,
                lang=column.lang,
                is_chat=is_chat,
                settings=settings,
                name=name,
                pattern=pattern,
                extended=extended,
                sample=sample,
                total_bytes=total_bytes,
            ),
            column.size,
            uses=uses,
            setup=setup,
        )
        for column in counted
    ]
