"""The config's sections `clean` and `filter`, which have a key for each rule of the registry."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    create_model,
    model_serializer,
    model_validator,
)

from corpusmill.models import Model, known_keys
from corpusmill.rules.base import Rule
from corpusmill.rules.registry import RULES
from loaders.text.engines import NormalForm


def _keys(section: str, *, of_corpus: bool = False) -> type[Model]:
    """Return a model with the keys of that section's rules."""
    keys: dict[str, Any] = {}
    for rule in RULES:
        (own_section, _, key), setting = rule.key.partition("."), rule.model_fields["setting"]
        if own_section == section and of_corpus and rule.corpus_setting:
            keys[key] = rule.corpus_setting, Field(default_factory=dict)
        elif own_section == section and (rule.is_per_corpus or not of_corpus):
            keys[key] = setting.annotation, setting
    return create_model(f"{section.title()}Keys", __base__=Model, **keys)


if TYPE_CHECKING:
    _CleanKeys = Model
    _FilterKeys = Model
    _CorpusKeys = Model
else:
    _CleanKeys, _FilterKeys = _keys("clean"), _keys("filter")
    _CorpusKeys = _keys("clean", of_corpus=True)


class Filter(_FilterKeys):
    pass


class Clean(_CleanKeys):
    normalize: NormalForm | None = None

    @model_validator(mode="after")
    def _rules_agree(self) -> Self:
        rules_that_are_on({"clean": self})
        return self


class CorpusClean(_CorpusKeys):
    """Only the keys that are given count."""

    @model_validator(mode="before")
    @classmethod
    def _is_of_single_rows(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key in known_keys(Clean) and key not in known_keys(cls):
                raise ValueError(f"`{key}` holds for a whole dataset: move it to the dataset's")
        return data

    @model_validator(mode="after")
    def _rules_agree(self) -> Self:
        rules_that_are_on({"clean": Clean()}, self)
        return self

    @model_serializer(mode="wrap")
    def _as_given(self, dump: SerializerFunctionWrapHandler) -> Any:
        return {key: x for key, x in dump(self).items() if key in self.model_fields_set}


def rules_that_are_on(dataset: Mapping[str, Any], corpus: CorpusClean | None = None) -> list[Rule]:
    """Return them in order. `dataset` has a dataset's values by key. A missing one is off."""
    rules = [rule for rule in _with_settings(dataset, corpus) if rule.is_on]
    for rule in rules:
        rule.check(rules)
    return rules


def _with_settings(dataset: Mapping[str, Any], corpus: CorpusClean | None) -> Iterator[Rule]:
    for rule in RULES:
        section, _, key = rule.key.partition(".")
        if not section:
            yield rule.model_construct()
        elif section in dataset:
            setting = getattr(dataset[section], key) if key else dataset[section]
            if corpus and section == "clean" and key in corpus.model_fields_set:
                setting = rule.overridden(setting, getattr(corpus, key))
            yield rule.model_construct(setting=setting)
