"""The tasks that turn text into ids: tokenizing, a dictionary, and numbering by it."""

from collections.abc import Sequence
from dataclasses import dataclass

from corpusmill.config.datasets import Vocabulary
from corpusmill.config.recipe import Recipe
from corpusmill.planning.collect import Graph
from corpusmill.shards.counts import TrainIds
from corpusmill.shards.reduction import Branches, reduced
from corpusmill.shards.task import JobSetup
from corpusmill.shards.text import TextShard
from corpusmill.stages.build_dictionary import BuildDictionaryTask
from corpusmill.stages.count_tokens import CountTokensTask
from corpusmill.stages.tokenize import TokenizeTask
from corpusmill.tokenizers.config import ArtifactConfig, DictionaryConfig, PretrainedConfig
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
    verdicts: str
    size: int


@dataclass(frozen=True)
class TrainColumn:
    """One column of a shard, and the verdicts of each pair that has it."""

    text: TextShard
    lang: str
    size: int
    verdicts: tuple[str, ...]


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
        return graph.add(task, size, uses=self.library, setup=self.setup, affinity=affinity)


def columns_in_train(train: Sequence[TrainShard], columns: Sequence[int]) -> list[TrainColumn]:
    found: dict[tuple[TextShard, str, int], list[str]] = {}
    for shard in train:
        for number in columns:
            text, size = shard.sides[number], shard.size // len(shard.langs)
            found.setdefault((text, shard.langs[number], size), []).append(shard.verdicts)
    return [TrainColumn(*column, tuple(verdicts)) for column, verdicts in found.items()]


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
    is_pretrained = isinstance(tokenizer, PretrainedConfig) and config.min_count is None
    tagged = (
        range(len(dataset.columns))
        if _has_one_numbering(recipe) and not renumbers(vocabulary)
        else columns
    )

    def add(branches: Branches[TrainIds]) -> str:
        """The dictionary is the root of the tree, so a small corpus needs no task of `count`."""
        size = sum(graph.tasks[shard.file].size for shard in branches.items)
        if not branches.is_root:
            return graph.add(CountTokensTask(shards=branches.items, counted=branches.outputs), size)
        task = BuildDictionaryTask(
            name=f"datasets.{recipe.name}.{key}",
            engine=engine.output,
            counted=branches.outputs,
            uncounted=branches.items,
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
                if is_pretrained and dataset.row_kind.is_pair
            },
            only_warns=recipe.only_warns,
        )
        library = [name for name in engine.library if name != "spacy"]
        return graph.add(task, size, uses=library, setup=JobSetup(engine.setup.memory_mb))

    return reduced(tokens, lambda shard: shard.file, add, _SHARDS_PER_COUNT)
