"""What each task is told: all that its result depends on, and so all that its key hashes."""

from corpusmill.config.base import Model
from corpusmill.config.clean import Clean, Dedup
from corpusmill.config.corpora import Corpus
from corpusmill.config.datasets import Filter as FilterConfig
from corpusmill.config.tokenizers import SpecialIdsConfig, TokenizerConfig
from corpusmill.keys import Output, Unkeyed
from corpusmill.readers.base import FilePart
from corpusmill.recipe import Recipe, Source
from loaders.engines import Form, Settings
from loaders.manifest import Group


class Text(Model):
    """A shard's text: the `index`th of `count` even slices of a concatenated file."""

    file: Output
    index: int = 0
    count: int = 1
    columns: tuple[str, ...]

    def column(self, name: str) -> "Text":
        return Text(file=self.file, index=self.index, count=self.count, columns=(name,))


class Kept(Model):
    """The files that say which of a shard's rows are still in."""

    clean: Output
    mask: Output | None


class Concatenate(Model):
    corpus: Unkeyed[Corpus]
    settings: str  # those of the corpus's settings that its reader uses
    sources: tuple[Source, ...]
    compressions: tuple[str, ...]
    part: FilePart  # of a large file that is its only source
    langs: tuple[str, ...]
    padded: bool  # line-aligned files for several pairs, each of which checks its own two
    max_rows: int | None


class Describe(Model):
    corpus: Unkeyed[Corpus]
    settings: str
    sources: tuple[Source, ...]


class Origin(Model):
    """Where a text was read, for messages."""

    corpus: Corpus
    sources: tuple[Source, ...]  # by the text's file numbers
    part: FilePart


class HeldOut(Model):
    """The rows that leave a shard of train."""

    kept: Kept
    splits: tuple[str, ...]  # by destination, from 1
    prepared: Text  # what the hook made of them as rows of train


class Preprocess(Model):
    text: Text
    hook: Source
    copy_at: str | None  # of a second hook with the same text, which may find other files beside it
    function: str
    split: str
    corpus: str
    held_out: HeldOut | None = None  # only these rows, each as a row of its new split
    origin: Unkeyed[Origin]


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


class HoldOut(Model):
    shards: tuple[Kept, ...]
    langs: tuple[tuple[str, ...], ...]  # by shard
    rows: tuple[tuple[str, int], ...]  # split and rows per pair


class Sample(Model):
    verdicts: tuple[Output, ...]  # by shard: its last output of clean or mask
    langs: tuple[tuple[str | None, ...], ...]  # by shard and column; None for another tokenizer's
    temperature: float
    bytes: float


class CountWords(Model):
    text: Text  # one column
    kept: tuple[Kept, ...]  # a row counts once for each pair that keeps it
    lang: str
    settings: Settings
    sample: Output | None
    total_bytes: Unkeyed[int]  # of all such tasks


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
    name: Unkeyed[str]
    text: Text  # one column
    engine: Output
    lang: str
    total_bytes: Unkeyed[int]  # of all such tasks


class Tokens(Model):
    file: Output
    kept: tuple[Kept, ...]  # a row counts once for each pair that keeps it


class CountTokens(Model):
    shards: tuple[Tokens, ...]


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
    dictionary: Output


class Filter(Model):
    ids: tuple[Output, ...]  # by column: of binarize, or of tokenize where that renumbers nothing
    held_out_ids: tuple[Output, ...]  # the same of the rows that leave train, if there is a hook
    tags: tuple[tuple[str, ...], ...]  # by column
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
    ids: tuple[Output, ...]  # by column, then the prompt if a hook may give one
    first_file: int
    continues: bool  # its lines count from the end of the portion before it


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
