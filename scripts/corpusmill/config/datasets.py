"""The model under `datasets`, and what a dataset takes from each corpus."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Discriminator,
    Field,
    JsonValue,
    StrictBool,
    Tag,
    model_validator,
)

from corpusmill.config.base import (
    TRAIN,
    Count,
    Model,
    Name,
    Natural,
    OneOrMore,
    Pair,
    Positive,
    Prefix,
    Share,
    Text,
    long_or_short,
)
from corpusmill.config.clean import Clean, Dedup, EvalOverlap, NearDedup
from corpusmill.config.corpora import BaseCorpus, free_names
from corpusmill.config.functions import HookConfig, Preprocess, Score
from corpusmill.config.keep import ALIGNMENT
from corpusmill.config.tokenizers import (
    ArtifactConfig,
    ByteLevelConfig,
    Dictionaries,
    DictionaryConfig,
    DictionarySides,
    PretrainedConfig,
    SpecialIdsConfig,
    TokenizerConfig,
    Tokenizers,
    TokenizerSides,
)
from loaders.format.manifest import Group
from loaders.format.schema import SOURCE, TARGET, TEXT, FieldType, Schema
from loaders.text.prefixes import group_of_pair

KeepText = bool | Literal["raw"]


class Filter(Model):
    min_len: Natural | None = None
    max_len: Count | None = None
    max_ratio: Annotated[Positive, Field(ge=1)] | None = None
    max_unknown_share: Share | None = None


class Holdout(Model):
    rows: Count
    corpora: OneOrMore[Name] = ()  # by default, all
    per: Literal["pair", "corpus"] = "pair"


_Holdout = Annotated[
    Annotated[Count, Tag("short")] | Annotated[Holdout, Tag("long")], Discriminator(long_or_short)
]


class Chat(Model):
    template: Text | None = None  # a file; by default the tokenizer's own
    learn: Literal["all", "last", "none"] = "all"
    arguments: dict[Text, JsonValue] = Field(default_factory=dict)
    left_out: Literal["drop", "accept"] | None = None  # unset, such rows are refused


_Chat = Annotated[
    Annotated[StrictBool, Tag("short")] | Annotated[Chat, Tag("long")], Discriminator(long_or_short)
]
_Pairs = Annotated[
    Annotated[Literal["all"], Tag("(all)")] | Annotated[tuple[Pair, ...], Tag("(listed)")],
    Discriminator(lambda value: "(all)" if value == "all" else "(listed)"),
]


def _frames_a_pair(template: str) -> str:
    names = re.findall(r"\{\w+\}", template)
    known = ("{source}", "{target}", "{source_lang}", "{target_lang}")
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"a template cannot name {unknown[0]}. Use one of: {', '.join(known)}")
    if names.count("{target}") != 1 or "{source}" not in template.partition("{target}")[0]:
        raise ValueError(
            'write {source} and then {target}, the latter once, as in "Q: {source}\\nA: {target}"'
        )
    return template


@dataclass(frozen=True)
class Vocabulary:
    """The columns that share ids, and the config keys of their tokenizer and dictionary."""

    columns: tuple[str, ...]
    tokenizer_key: str
    dictionary_key: str
    dictionary: DictionaryConfig | None


class Dataset(Model):
    corpora: Annotated[OneOrMore[Name], Field(min_length=1)]
    pairs: _Pairs = ()
    lang: Name | None = None
    tokenizer: Tokenizers
    dictionary: Dictionaries | None = None
    special_ids: SpecialIdsConfig = Field(default_factory=SpecialIdsConfig)
    symbols: OneOrMore[Text] = ()
    source_prefix: Prefix = ()
    target_prefix: Prefix = ()
    lang_names: dict[Name, Text] = Field(default_factory=dict)
    template: Annotated[str, AfterValidator(_frames_a_pair)] | None = None
    chat: _Chat = False
    preprocess: Preprocess | None = None
    scores: Annotated[dict[Name, Score], AfterValidator(free_names)] = Field(default_factory=dict)
    holdout: Annotated[dict[Name, _Holdout], Field(max_length=100)] = Field(default_factory=dict)
    clean: Clean = Field(default_factory=Clean)
    filter: Filter = Field(default_factory=Filter)
    keep_text: KeepText = False
    segment_mb: Annotated[Positive, Field(ge=0.0001, le=4096)] = 64.0

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.pairs) == bool(self.lang):
            raise ValueError("give either `pairs` (two columns) or `lang` (one column)")
        lists: dict[str, tuple[Any, ...]]
        lists = {"corpora": self.corpora, "pairs": self.listed_pairs, "symbols": self.symbols}
        for key, values in lists.items():
            if len(set(values)) < len(values):
                raise ValueError(f"`{key}` has an entry twice: delete one")
        two_column_keys = {
            "a `tokenizer` per side": isinstance(self.tokenizer, TokenizerSides),
            "a `dictionary` per side": isinstance(self.dictionary, DictionarySides),
            "`source_prefix`": self.source_prefix,
            "`target_prefix`": self.target_prefix,
            "`lang_names`": self.lang_names,
            "`template`": self.template,
            "`filter.max_ratio`": self.filter.max_ratio,
            "`clean.dedup.side`": self.dedup and self.dedup.side != "both",
            "`clean.drop_eval_overlap.side`": self.overlap.side in (SOURCE, TARGET),
            "`clean.keep.alignment`": ALIGNMENT in self.clean.keep,
        }
        for key, used in two_column_keys.items():
            if used and self.lang:
                raise ValueError(f"{key} needs `pairs`: with `lang` there is one column")
        has_sides = isinstance(self.tokenizer, TokenizerSides)
        if self.template and (has_sides or isinstance(self.dictionary, DictionarySides)):
            raise ValueError(
                "`template` puts both sides in one row: give one `tokenizer`, and at most one "
                "`dictionary`, for both"
            )
        for symbol in self.symbols:
            if (form := self.clean.normalize) and not unicodedata.is_normalized(form, symbol):
                raise ValueError(f"`clean.normalize` rewrites the symbol {symbol!r}: use another")
        if self.chat and self.pairs:
            raise ValueError("a conversation is one column: with `chat`, give `lang`")
        if self.chat and not isinstance(self.tokenizer, PretrainedConfig | ArtifactConfig):
            is_bytelevel = isinstance(self.tokenizer, ByteLevelConfig)
            if not (is_bytelevel and self.chat_settings.template):
                raise ValueError(
                    "`chat` needs the model's own tokenizer, of type pretrained or artifact. To "
                    "train one here, set `type: bytelevel` and `chat: {template: FILE}`, and list "
                    "the template's special tokens under `symbols`"
                )
        if TRAIN in self.holdout:
            raise ValueError("`holdout` moves rows out of train: name another split")
        for split, rule in self.holdouts.items():
            for corpus in (corpus for corpus in rule.corpora if corpus not in self.corpora):
                raise ValueError(f"holdout.{split} names {corpus!r}, which is not in `corpora`")
        for key, function in self.functions.items():
            if not (function.path and function.name.isidentifier()):
                own = f"{key}.function" if function.files else key
                raise ValueError(f"write `{own}` as FILE:FUNCTION, such as hooks.py:prepare")
        for vocabulary in self.vocabularies:
            reused = isinstance(self.tokenizers[vocabulary.tokenizer_key], ArtifactConfig)
            if reused and (vocabulary.dictionary or self.special_ids != SpecialIdsConfig()):
                raise ValueError("`type: artifact` keeps its ids: drop `dictionary`, `special_ids`")
        return self

    @property
    def columns(self) -> tuple[str, ...]:
        return (TEXT,) if self.lang else (SOURCE, TARGET)

    @property
    def listed_pairs(self) -> tuple[Pair, ...]:
        return () if self.pairs == "all" else self.pairs

    @property
    def segment_bytes(self) -> int:
        return int(self.segment_mb * 2**20)

    @property
    def chat_settings(self) -> Chat:
        return self.chat if isinstance(self.chat, Chat) else Chat()

    @property
    def dedup(self) -> Dedup | None:
        return Dedup() if self.clean.dedup is True else self.clean.dedup or None

    @property
    def near_dedup(self) -> NearDedup | None:
        return NearDedup() if self.clean.near_dedup is True else self.clean.near_dedup or None

    @property
    def overlap(self) -> EvalOverlap:
        """How train is compared with evaluation rows. With the rule off, matches are counted."""
        rule = self.clean.drop_eval_overlap
        return rule if isinstance(rule, EvalOverlap) else EvalOverlap()

    @property
    def holdouts(self) -> dict[str, Holdout]:
        """By split, in the order of their names."""
        rules = sorted(self.holdout.items())
        return {x: Holdout(rows=rule) if isinstance(rule, int) else rule for x, rule in rules}

    @property
    def compared_corpora(self) -> tuple[str, ...]:
        """Those that only `drop_eval_overlap` reads."""
        return tuple(sorted(set(self.overlap.corpora) - set(self.corpora)))

    @property
    def functions(self) -> dict[str, HookConfig]:
        """The user's own, by config key."""
        hook = self.preprocess
        hook = HookConfig(function=hook) if isinstance(hook, str) else hook
        scores: dict[str, HookConfig] = {f"scores.{x}": own for x, own in self.scores.items()}
        return {"preprocess": hook, **scores} if hook else scores

    @property
    def hook_function(self) -> str:
        return self.functions["preprocess"].name if self.preprocess else ""

    @property
    def tokenizers(self) -> dict[str, TokenizerConfig]:
        """By config key. An artifact has a tokenizer for each column, so it gets a key for each."""
        one = self.tokenizer
        if isinstance(one, TokenizerSides):
            return {"tokenizer.source": one.source, "tokenizer.target": one.target}
        if isinstance(one, ArtifactConfig):
            return {f"tokenizer.{column}": one for column in self.columns}
        return {"tokenizer": one}

    @property
    def vocabularies(self) -> list[Vocabulary]:
        shared, sides = "tokenizer" in self.tokenizers, self.dictionary
        if shared and not isinstance(sides, DictionarySides):
            return [Vocabulary(self.columns, "tokenizer", "dictionary", sides)]
        return [
            Vocabulary(
                (column,),
                "tokenizer" if shared else f"tokenizer.{column}",
                f"dictionary.{column}" if isinstance(sides, DictionarySides) else "dictionary",
                getattr(sides, column) if isinstance(sides, DictionarySides) else sides,
            )
            for column in self.columns
        ]

    def groups(self, corpora: Mapping[str, BaseCorpus]) -> list[Group]:
        """What each corpus supplies, in the order of the rows."""
        groups, prefixes = [], {"source_prefix", "target_prefix", "lang_names", "template"}
        for name in self.corpora:
            corpus = corpora[name]
            if self.lang:
                groups += [Group(name, (self.lang,), ((),))] * (self.lang in corpus.languages)
                continue
            every = corpus.pairs or tuple(permutations(corpus.languages, 2))
            settings = corpus.model_dump(include=prefixes), self.model_dump(include=prefixes)
            source_prefix = corpus.source_prefix
            if self.template and (self.source_prefix if source_prefix is None else source_prefix):
                raise ValueError(
                    f"`template` leaves the rows of {name!r} no source for `source_prefix` to "
                    "start. Make it `target_prefix`, which starts the whole row"
                )
            groups += (
                group_of_pair(name, langs, *settings)
                for langs in (dict.fromkeys(every) if self.pairs == "all" else self.pairs)
                if set(langs) <= set(corpus.languages) and langs in (corpus.pairs or [langs])
            )
        return groups

    def row_schema(self, corpora: Mapping[str, BaseCorpus]) -> Schema:
        types = self.field_types(corpora)
        for name in (name for name in self.scores if name in types):
            raise ValueError(f"{name!r} is both a field and a score. Rename one")
        types |= dict.fromkeys(self.scores, "number")
        conditions = (self.clean.conditions(corpora[name].clean) for name in self.corpora)
        if self.pairs and any(ALIGNMENT in own for own in conditions):
            types[ALIGNMENT] = "number"
        return Schema.of(self.columns, types, bool(self.chat))

    def score_and_field_types(self, corpus: BaseCorpus) -> dict[str, FieldType]:
        """What `keep` can judge the rows of that corpus by."""
        scores: dict[str, FieldType] = dict.fromkeys(self.scores, "number")
        scores |= {ALIGNMENT: "number"} if self.pairs else {}
        return {name: field.type for name, field in corpus.fields.items()} | scores

    def field_types(self, corpora: Mapping[str, BaseCorpus]) -> dict[str, FieldType]:
        """A field that only some of the corpora have is null in the rows of the others."""
        types: dict[str, FieldType] = {}
        for corpus in self.corpora:
            for name, field in corpora[corpus].fields.items():
                if types.setdefault(name, field.type) != field.type:
                    raise ValueError(
                        f"the field {name!r} is {field.type} in the corpus {corpus!r}, but "
                        f"{types[name]} in another of the same dataset. Give both one `type`"
                    )
        return dict(sorted(types.items()))
