"""The tasks that turn text into ids: tokenizing, a dictionary, and numbering by it."""

from collections.abc import Sequence
from dataclasses import dataclass

from corpusmill.config.datasets import Vocabulary
from corpusmill.config.recipe import Recipe
from corpusmill.config.tokenizers import ArtifactConfig, DictionaryConfig, PretrainedConfig
from corpusmill.planning.collect import Graph
from corpusmill.planning.packing import narrowed_down, runs
from corpusmill.planning.plan import JobSetup
from corpusmill.shards.counts import TrainIds
from corpusmill.shards.text import TextShard
from corpusmill.shards.verdicts import VerdictFiles
from corpusmill.stages.build_dictionary import BuildDictionaryTask
from corpusmill.stages.count_tokens import CountTokensTask
from corpusmill.stages.tokenize import TokenizeTask
from corpusmill.tokenizers.layouts import SIDE_MODELS
from loaders.errors import InputError
from loaders.format.manifest import Group
from loaders.text.engines import VOCAB

_SHARDS_PER_COUNT = 4  # at most

_NO_DICTIONARY = DictionaryConfig.model_construct()


@dataclass(frozen=True)
class TrainShard:
    sides: tuple[TextShard, ...]  # one column each
    langs: tuple[str, ...]
    verdicts: VerdictFiles
    size: int


@dataclass(frozen=True)
class TrainColumn:
    """One column of a shard, and the verdicts of each pair that has it."""

    text: TextShard
    lang: str
    size: int
    verdicts: tuple[VerdictFiles, ...]


@dataclass(frozen=True)
class PlannedEngine:
    output: str
    name: str  # its config key
    library: list[str]
    setup: JobSetup  # of `tokenize`

    def tokenize(self, graph: Graph, text: TextShard, lang: str, size: int, total: int) -> str:
        """One task serves every direction in which a column occurs."""
        task = TokenizeTask(
            name=self.name, text=text, engine=self.output, lang=lang, total_bytes=total
        )
        affinity = f"{self.output} {lang}"  # a job's cache of words serves one language best
        return graph.add(
            "tokenize", task, size, uses=self.library, setup=self.setup, affinity=affinity
        )


def columns_in_train(train: Sequence[TrainShard], columns: Sequence[int]) -> list[TrainColumn]:
    found: dict[tuple[TextShard, str, int], list[VerdictFiles]] = {}
    for shard in train:
        for number in columns:
            text, size = shard.sides[number], shard.size // len(shard.langs)
            found.setdefault((text, shard.langs[number], size), []).append(shard.verdicts)
    return [TrainColumn(*column, tuple(own)) for column, own in found.items()]


def renumbers(vocabulary: Vocabulary) -> bool:
    dictionary = vocabulary.dictionary or _NO_DICTIONARY
    return dictionary.min_count is not None or dictionary.path is not None


def _has_one_numbering(recipe: Recipe) -> bool:
    """OPUS-MT's sides share one embedding table, so a new tag must have one id on both."""
    sides = [recipe.resources.get(f"tokenizer.{side}") for side in SIDE_MODELS]
    vocabs = [x.files[VOCAB].blake3 for x in sides if x and x.files.keys() & SIDE_MODELS.values()]
    return len(vocabs) == 2 and vocabs[0] == vocabs[1]


def plan_dictionary(
    graph: Graph,
    recipe: Recipe,
    vocabulary: Vocabulary,
    groups: Sequence[Group],
    engine: PlannedEngine,
    tokens: Sequence[TrainIds],
) -> str:
    dataset, config = recipe.dataset, vocabulary.dictionary or _NO_DICTIONARY
    tokenizer = dataset.tokenizers[vocabulary.tokenizer_key]
    key = vocabulary.dictionary_key if vocabulary.dictionary else vocabulary.tokenizer_key
    columns = tuple(map(dataset.columns.index, vocabulary.columns))
    if config.min_count is not None and not tokens and isinstance(tokenizer, PretrainedConfig):
        raise InputError(
            f"datasets.{recipe.name}.{key} counts the split `train`, which no corpus has. Add it."
        )
    if config.path or isinstance(tokenizer, ArtifactConfig):
        tokens = ()  # the counts are given
    files = [shard.file for shard in tokens]
    counts = {
        CountTokensTask(shards=tuple(tokens[run])): sum(graph.tasks[f].size for f in files[run])
        for run in runs(files, [1] * len(files), _SHARDS_PER_COUNT)
    }
    # The dictionary's own task counts a small corpus, which saves a round of jobs.
    own, size = counts.popitem() if len(counts) == 1 else (CountTokensTask(shards=()), 0)
    counted = narrowed_down(
        [graph.add("count_tokens", *count) for count in counts.items()],
        lambda some: graph.add("count_tokens", CountTokensTask(shards=(), counted=tuple(some)), 0),
    )
    is_pretrained = isinstance(tokenizer, PretrainedConfig) and config.min_count is None
    tagged = (0, 1) if _has_one_numbering(recipe) and not renumbers(vocabulary) else columns
    task = BuildDictionaryTask(
        name=f"datasets.{recipe.name}.{key}",
        engine=engine.output,
        counted=tuple(counted),
        uncounted=own.shards,
        min_count=config.min_count,
        file=recipe.resources[key] if config.path else None,
        artifact=recipe.resources[key] if isinstance(tokenizer, ArtifactConfig) else None,
        pad_to=config.pad_to,
        special_ids=dataset.special_ids,
        tags=tuple(dict.fromkeys(t for g in groups for c in tagged for t in g.prefixes[c])),
        is_pretrained=is_pretrained,
        prefixes={
            dataset.columns[c]: tuple(dict.fromkeys(group.prefixes[c] for group in groups))
            for c in columns
            if is_pretrained and dataset.pairs
        },
        only_warns=recipe.only_warns,
    )
    library = [name for name in engine.library if name != "spacy"]
    return graph.add(
        "build_dictionary", task, size, uses=library, setup=JobSetup(engine.setup.memory_mb)
    )
