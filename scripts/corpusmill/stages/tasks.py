"""What each job is told: all that its result depends on, and so all that its key hashes."""

from corpusmill.config.base import Model
from corpusmill.config.clean import Clean, Dedup
from corpusmill.config.corpora import Corpus
from corpusmill.config.datasets import Filter as FilterConfig
from corpusmill.config.tokenizers import SpecialIdsConfig, TokenizerConfig
from corpusmill.keys import Output, Unkeyed
from corpusmill.recipe import Recipe, Source
from loaders.engines import Form, Settings
from loaders.manifest import Group


class Text(Model):
    """A shard's text: the `index`th of `count` even slices of a concatenated file."""

    file: Output
    index: int = 0
    count: int = 1
    columns: tuple[str, ...]


class Concatenate(Model):
    corpus: Unkeyed[Corpus]
    settings: str  # those of the corpus's settings that its reader uses
    sources: tuple[Source, ...]
    compressions: tuple[str, ...]
    langs: tuple[str, ...]
    max_rows: int | None


class Describe(Model):
    corpus: Unkeyed[Corpus]
    settings: str
    sources: tuple[Source, ...]


class Preprocess(Model):
    text: Text
    hook: Source
    function: str
    split: str
    corpus: str
    names: Unkeyed[tuple[str, ...]]  # of the files, by the text's file numbers


class CleanRows(Model):
    text: Text  # as read
    prepared: Text  # after the hook
    rules: Clean | None  # None outside train
    normalize: Form | None
    dedup: Dedup | None
    hash_sentences: bool
    hash_rows: bool


class Deduplicate(Model):
    shards: tuple[Output, ...]  # of clean
    index: int
    count: int


class Mask(Model):
    clean: Output
    shard: int  # its position among the train shards
    duplicates: tuple[Output, ...]
    evaluation: tuple[Output, ...]  # rows that share a sentence with these are dropped
    held_out: Output | None


class Kept(Model):
    """The files that say which of a shard's rows are still in."""

    clean: Output
    mask: Output | None


class HoldOut(Model):
    shards: tuple[Kept, ...]
    langs: tuple[tuple[str, ...], ...]  # by shard
    rows: tuple[tuple[str, int], ...]  # split and rows per pair


class Sample(Model):
    cleans: tuple[Output, ...]
    langs: tuple[tuple[str | None, ...], ...]  # by shard and column; None for another tokenizer's
    temperature: float
    bytes: float


class CountWords(Model):
    text: Text
    kept: Kept
    langs: tuple[str | None, ...]  # by column; None for another tokenizer's
    settings: Settings
    sample: Output | None


class TrainTokenizer(Model):
    name: Unkeyed[str]
    config: Unkeyed[TokenizerConfig]
    options: str  # the config without its path
    source: Source | None
    counts: tuple[Output, ...]
    dictionaries: tuple[Source, ...]  # a `word` tokenizer's words, in place of counts
    special_ids: SpecialIdsConfig
    settings: Settings


class Tokenize(Model):
    text: Text
    engines: tuple[Output, ...]  # by column
    langs: tuple[str, ...]


class Tokens(Model):
    file: Output
    kept: Kept


class CountTokens(Model):
    shards: tuple[Tokens, ...]
    columns: tuple[int, ...]


class BuildDictionary(Model):
    name: Unkeyed[str]
    engine: Output
    counted: tuple[Output, ...]
    uncounted: CountTokens
    min_count: int | None
    file: Source | None
    artifact: Source | None
    pad_to: int | None
    special_ids: SpecialIdsConfig
    tags: tuple[str, ...]


class Binarize(Model):
    tokens: Output
    dictionaries: tuple[Output, ...]  # by column
    prefixes: tuple[tuple[str, ...], ...]


class Filter(Model):
    ids: Output
    kept: Kept
    rules: FilterConfig | None  # None outside train
    evaluation: tuple[Output, ...]  # rows that share a sentence with these are counted
    destinations: int  # the shard's own split, then those that holdout fills, by name


class Share(Model):
    """The rows that one shard gives to one split."""

    filtered: Output
    group: int
    destination: int


class Sort(Model):
    name: Unkeyed[str]
    splits: dict[str, tuple[Share, ...]]


class Portion(Model):
    """A share, and where its rows are."""

    share: Share
    text: Text
    ids: Output
    first_file: int


class Publish(Model):
    recipe: Unkeyed[Recipe]
    store: Unkeyed[str]
    name: str
    columns: tuple[str, ...]
    groups: tuple[Group, ...]
    splits: dict[str, tuple[Portion, ...]]
    order: Output
    dictionaries: tuple[Output, ...]  # by column
    statistics: dict[str, Output]
    hook: Source | None
    function: str | None
    keep_text: bool


class Point(Model):
    store: Unkeyed[str]
    name: str
    published: Output
