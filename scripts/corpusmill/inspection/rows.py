"""The rows that one corpus and pair read for one split, and examples of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from corpusmill.config.corpora import Corpus
from corpusmill.config.recipe import Recipe
from corpusmill.shards.filtered import KEPT_BY_LENGTH, total
from corpusmill.shards.table import PlannedShard, with_lines
from corpusmill.shards.text import FILE, LINE, TextShard
from corpusmill.shards.verdicts import VERDICTS, JudgedShard
from corpusmill.tokenizers.config import TokenizerConfig
from loaders.format.columns import Array
from loaders.format.manifest import Account, Group

_SHOWN = 80  # characters


@dataclass(frozen=True)
class Doubt:
    subject: tuple[str, ...]  # of those that agree in this, only the first is told
    text: str
    is_refusal: bool = False  # it stops the build


@dataclass(frozen=True)
class InspectedRows:
    recipe: Recipe
    group: Group
    shards: list[PlannedShard]
    prepared: list[TextShard]  # by shard: after the hook

    @property
    def corpus(self) -> Corpus:
        return self.recipe.corpora[self.group.corpus]

    @property
    def split(self) -> str:
        return self.shards[0].splits[0]

    @property
    def title(self) -> str:
        pair = f" {'-'.join(self.group.languages)}" if len(self.corpus.languages) > 2 else ""
        return f"{self.group.corpus}{pair} {self.split}"

    def tokenizer(self, side: int) -> TokenizerConfig:
        dataset = self.recipe.dataset
        vocabulary = next(x for x in dataset.vocabularies if dataset.columns[side] in x.columns)
        return dataset.tokenizers[vocabulary.tokenizer_key]

    def filtered(self) -> Iterator[JudgedShard]:
        return (VERDICTS.read(shard.files.filtered) for shard in self.shards)

    @cached_property
    def accounts(self) -> list[Account]:
        """There is one account for each shard."""
        return [KEPT_BY_LENGTH.read(shard.files.filtered)[0].account for shard in self.shards]

    @cached_property
    def account(self) -> Account:
        return total(self.accounts)

    def kept(self, shard: int) -> Array:
        """bool [rows]."""
        return VERDICTS.read(self.shards[shard].files.filtered).stays

    def example(self, shard: int, row: int, side: int = 0, text: str | None = None) -> str:
        """Return a row's text, by default as the hook left it, with its file and line.

        An artifact stores its warnings, so they quote only rows that are kept.
        """
        if text is None:
            prepared = self.prepared[shard]
            text = prepared.read()[prepared.columns[side]][row].as_py() or ""
        shown = f"{text[:_SHOWN]}…" if len(text) > _SHOWN else text
        return f"{shown!r} ({self.place(shard, row, side)})"

    def place(self, shard: int, row: int, side: int = 0) -> str:
        """Return a row's file and line."""
        files, lang = list(with_lines(self.shards[: shard + 1]))[-1], self.group.langs[side]
        table = files.text.read()
        inputs = self.recipe.inputs[self.group.corpus]
        path = inputs[files.first_file + table[FILE][row].as_py()].name_of(lang)
        line = files.lines_before + table[LINE][row].as_py()
        return f"{path}, {self.corpus.unit} {line}"
