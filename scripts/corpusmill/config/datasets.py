"""The model under `datasets`, and what a dataset takes from each corpus."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    Discriminator,
    Field,
    JsonValue,
    StrictBool,
    Tag,
    model_validator,
)

from corpusmill.config.corpora import BaseCorpus, free_names
from corpusmill.config.functions import HookConfig, Preprocess, Score
from corpusmill.edits.section import Edits
from corpusmill.models import (
    TRAIN,
    Count,
    Model,
    Name,
    OneOrMore,
    Pair,
    Positive,
    Prefix,
    ShortOrLong,
    Text,
)
from corpusmill.rules.base import Rule
from corpusmill.rules.holdout import HoldOut, Holdout, Holdouts
from corpusmill.rules.keep import Condition, Keep
from corpusmill.rules.registry import RULES
from corpusmill.rules.sections import Clean, Filter, rules_that_are_on
from corpusmill.shards.table import KeepText
from corpusmill.tokenizers.config import (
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
from loaders.format.schema import (
    CHAT_PREFERENCE_ROWS,
    CHAT_ROWS,
    PAIR_PREFERENCE_ROWS,
    PAIR_ROWS,
    TEXT_ROWS,
    FieldType,
    Schema,
)
from loaders.text.preferences import with_rejected
from loaders.text.prefixes import group_of_pair

RuleKind = TypeVar("RuleKind", bound=Rule)


class Chat(Model):
    template: Text | None = None  # a file; by default the tokenizer's own
    learn: Literal["all", "last", "none"] = "all"
    arguments: dict[Text, JsonValue] = Field(default_factory=dict)
    left_out: Literal["drop", "accept"] | None = None  # unset, such rows are refused


class Context(Model):
    by: Name  # a field, each of whose values is a document
    before: Annotated[Count, Field(le=1000)] = 1
    separator: str = " "

    @property
    def mark(self) -> str:
        """The separator without the spaces around it."""
        return self.separator.strip(" ")


_Pairs = Annotated[
    Annotated[Literal["all"], Tag("(all)")] | Annotated[tuple[Pair, ...], Tag("(listed)")],
    Discriminator(lambda value: "(all)" if value == "all" else "(listed)"),
]
_Langs = Annotated[
    Annotated[Name, Tag("(one)")] | Annotated[tuple[Name, ...], Tag("(listed)")],
    Discriminator(lambda value: "(listed)" if isinstance(value, list | tuple) else "(one)"),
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
    lang: _Langs | None = None
    tokenizer: Tokenizers
    dictionary: Dictionaries | None = None
    special_ids: SpecialIdsConfig = Field(default_factory=SpecialIdsConfig)
    symbols: OneOrMore[Text] = ()
    source_prefix: Prefix = ()
    target_prefix: Prefix = ()
    lang_names: dict[Name, Text] = Field(default_factory=dict)
    template: Annotated[str, AfterValidator(_frames_a_pair)] | None = None
    context: Context | None = None
    chat: ShortOrLong[StrictBool, Chat] = False
    edit: Edits = Field(default_factory=Edits)
    preprocess: Preprocess | None = None
    scores: Annotated[dict[Name, Score], AfterValidator(free_names)] = Field(default_factory=dict)
    holdout: Holdouts = Field(default_factory=dict)
    clean: Clean = Field(default_factory=Clean)
    filter: Filter = Field(default_factory=Filter)
    keep_text: KeepText = False
    segment_mb: Annotated[Positive, Field(ge=0.0001, le=4096)] = 64.0
    _has_rejected: bool = False  # no key says so, but `of_corpora` does

    @model_validator(mode="after")
    def _names_its_rows_once(self) -> Self:
        if bool(self.pairs) == bool(self.lang):
            raise ValueError("give either `pairs` (two columns) or `lang` (one column)")
        lists: dict[str, tuple[Any, ...]]
        lists = {"corpora": self.corpora, "pairs": self.listed_pairs, "symbols": self.symbols}
        lists["lang"] = self.langs
        for key, values in lists.items():
            if len(set(values)) < len(values):
                raise ValueError(f"`{key}` has an entry twice: delete one")
        return self

    @model_validator(mode="after")
    def _has_the_sides_that_its_keys_need(self) -> Self:
        two_column_keys = {
            "a `tokenizer` per side": isinstance(self.tokenizer, TokenizerSides),
            "a `dictionary` per side": isinstance(self.dictionary, DictionarySides),
            "`source_prefix`": self.source_prefix,
            "`target_prefix`": self.target_prefix,
            "`lang_names`": self.lang_names,
            "`template`": self.template,
        }
        for rule in rules_that_are_on(vars(self)):
            if pair_key := rule.key_that_needs_pairs():
                two_column_keys[f"`{pair_key}`"] = True
        for key, used in two_column_keys.items():
            if used and not self.row_kind.is_pair:
                raise ValueError(f"{key} needs `pairs`: with `lang` there is one column")
        has_sides = isinstance(self.tokenizer, TokenizerSides)
        if self.template and (has_sides or isinstance(self.dictionary, DictionarySides)):
            raise ValueError(
                "`template` puts both sides in one row: give one `tokenizer`, and at most one "
                "`dictionary`, for both"
            )
        return self

    @model_validator(mode="after")
    def _keeps_its_symbols(self) -> Self:
        for symbol in self.symbols:
            if (form := self.clean.normalize) and not unicodedata.is_normalized(form, symbol):
                raise ValueError(f"`clean.normalize` rewrites the symbol {symbol!r}: use another")
        return self

    @model_validator(mode="after")
    def _fits_its_kind_of_row(self) -> Self:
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
        for edit in self.edit.chain:
            if not set(self.row_kind.roles) <= set(edit.roles):
                raise ValueError(
                    f"`edit.{edit.key}` edits only {' and '.join(edit.roles)}, and these rows have "
                    f"a {self.row_kind.roles[0]}: delete it"
                )
        if self.context and self.chat:
            raise ValueError("`context` is for pairs and plain text: with `chat`, delete it")
        return self

    @model_validator(mode="after")
    def _holds_out_of_its_own_train(self) -> Self:
        if TRAIN in self.holdout:
            raise ValueError("`holdout` moves rows out of train: name another split")
        for split, rule in self.holdouts.items():
            if unknown := [corpus for corpus in rule.corpora if corpus not in self.corpora]:
                raise ValueError(f"holdout.{split} names {unknown[0]!r}, which is not in `corpora`")
        return self

    @model_validator(mode="after")
    def _names_its_functions(self) -> Self:
        for key, function in self.functions.items():
            if not (function.path and function.name.isidentifier()):
                full_key = f"{key}.function" if function.files else key
                raise ValueError(f"write `{full_key}` as FILE:FUNCTION, such as hooks.py:prepare")
        return self

    @model_validator(mode="after")
    def _keeps_the_ids_of_an_artifact(self) -> Self:
        for vocabulary in self.vocabularies:
            reused = isinstance(self.tokenizers[vocabulary.tokenizer_key], ArtifactConfig)
            if reused and (vocabulary.dictionary or self.special_ids != SpecialIdsConfig()):
                raise ValueError("`type: artifact` keeps its ids: drop `dictionary`, `special_ids`")
        return self

    def of_corpora(self, corpora: Mapping[str, BaseCorpus]) -> Self:
        """Return the dataset with what these corpora say of its kind of row."""
        dataset = self.model_copy()
        dataset._has_rejected = any(corpora[x].has_rejected for x in self.corpora if x in corpora)
        return dataset

    @property
    def has_rejected(self) -> bool:
        return self._has_rejected

    @property
    def row_kind(self) -> Schema:
        """This is the one place where the config says what a row is. It has no fields."""
        if self.has_rejected:
            return PAIR_PREFERENCE_ROWS if self.pairs else CHAT_PREFERENCE_ROWS
        if self.pairs:
            return PAIR_ROWS
        return CHAT_ROWS if self.chat else TEXT_ROWS

    @property
    def columns(self) -> tuple[str, ...]:
        return self.row_kind.sides

    @property
    def langs(self) -> tuple[str, ...]:
        """Return those that `lang` names."""
        return (self.lang,) if isinstance(self.lang, str) else self.lang or ()

    @property
    def listed_pairs(self) -> tuple[Pair, ...]:
        return () if self.pairs == "all" else self.pairs

    @property
    def segment_bytes(self) -> int:
        return int(self.segment_mb * 2**20)

    @property
    def chat_settings(self) -> Chat:
        return self.chat if isinstance(self.chat, Chat) else Chat()

    def rules(self, corpus: BaseCorpus | None = None) -> list[Rule]:
        """Return, in order, those that are on and that can judge its kind of row."""
        rules = rules_that_are_on(
            vars(self) | {"holdout": self.holdouts}, corpus.clean if corpus else None
        )
        return [rule for rule in rules if rule.judges(self.row_kind)]

    def rule(self, kind: type[RuleKind], corpus: BaseCorpus | None = None) -> RuleKind | None:
        return next((x for x in self.rules(corpus) if type(x) is kind), None)

    def rule_files(self, corpora: Mapping[str, BaseCorpus]) -> dict[str, str]:
        """Return the paths that its rules name, by config key. A corpus's own has its own key."""
        paths = {key: path for rule in self.rules() for key, path in rule.named_files.items()}
        for name in self.corpora:
            for rule in self.rules(corpora[name]):
                named = rule.named_files.items()
                paths |= {f"corpora.{name}.{key}": x for key, x in named if x != paths.get(key)}
        return paths

    def conditions(self, corpus: BaseCorpus | None = None) -> dict[str, Condition]:
        """Return those of `keep` by name."""
        keep = self.rule(Keep, corpus)
        return dict(sorted(keep.setting.items())) if keep else {}

    @property
    def holdouts(self) -> dict[str, Holdout]:
        """Rows with `context` hold their neighbours, and so leave train as whole documents."""
        given = HoldOut.model_construct(setting=self.holdout).by_split
        by = self.context and self.context.by
        return {split: x.model_copy(update={"by": x.by or by}) for split, x in given.items()}

    @property
    def document_fields(self) -> dict[str, str]:
        """The fields that say which rows are one document, by config key."""
        fields = {"context.by": self.context.by} if self.context else {}
        return fields | {f"holdout.{split}.by": x.by for split, x in self.holdouts.items() if x.by}

    @property
    def reused_artifacts(self) -> list[str]:
        """The references of those that give it a tokenizer, or the rows to hold out."""
        paths = [x.path for x in self.tokenizers.values() if isinstance(x, ArtifactConfig)]
        return paths + [x.reference for x in self.holdouts.values() if x.reference]

    @property
    def compared_corpora(self) -> tuple[str, ...]:
        """These are read only for rules to compare train with."""
        named = {name for rule in self.rules() for name in rule.compared_corpora}
        return tuple(sorted(named - set(self.corpora)))

    @property
    def functions(self) -> dict[str, HookConfig]:
        """Return the user's hook and scores, by config key."""
        hook = self.preprocess
        hook = HookConfig(function=hook) if isinstance(hook, str) else hook
        scores: dict[str, HookConfig] = {f"scores.{x}": score for x, score in self.scores.items()}
        return {"preprocess": hook, **scores} if hook else scores

    @property
    def hook_function(self) -> str:
        return self.functions["preprocess"].name if self.preprocess else ""

    @property
    def tokenizers(self) -> dict[str, TokenizerConfig]:
        """Return them by config key. An artifact has one for each column, and so several keys."""
        one = self.tokenizer
        if isinstance(one, TokenizerSides):
            return {"tokenizer.source": one.source, "tokenizer.target": one.target}
        if isinstance(one, ArtifactConfig) and not self.has_rejected:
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
        groups: list[Group] = []
        prefixes = {"source_prefix", "target_prefix", "lang_names", "template"}
        for name in self.corpora:
            corpus = corpora[name]
            if self.lang:
                sides = len(self.columns)
                supplied = (lang for lang in self.langs if lang in corpus.languages)
                groups += (Group(name, (lang,) * sides, ((),) * sides) for lang in supplied)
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
        return list(map(with_rejected, groups)) if self.has_rejected and self.pairs else groups

    def row_schema(self, corpora: Mapping[str, BaseCorpus]) -> Schema:
        types = self.field_types(corpora)
        if both := [name for name in self.scores if name in types]:
            raise ValueError(f"{both[0]!r} is both a field and a score. Rename one")
        types |= dict.fromkeys(self.scores, "number")
        for rule in (rule for name in self.corpora for rule in self.rules(corpora[name])):
            types |= dict.fromkeys(rule.scores, "number")
        return self.row_kind.with_fields(types)

    def score_and_field_types(self, corpus: BaseCorpus) -> dict[str, FieldType]:
        """What `keep` can judge the rows of that corpus by."""
        scores: dict[str, FieldType] = dict.fromkeys(self.scores, "number")
        for rule in RULES:
            if rule.judges(self.row_kind):
                scores |= dict.fromkeys(rule.scores, "number")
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
