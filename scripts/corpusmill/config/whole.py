"""The model of the whole config, and the checks that need both its datasets and its corpora."""

import json
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import Field, StrictBool, ValidationInfo, field_validator, model_validator

from corpusmill.config.corpora import Corpus
from corpusmill.config.datasets import Dataset
from corpusmill.config.given_ids import check_given_ids
from corpusmill.config.messages import nearest
from corpusmill.config.preferences import check_preferences
from corpusmill.config.training_split import check_rules_have_train, check_split_names
from corpusmill.models import TRAIN, Model, Name, Positive, Text
from corpusmill.rules.registry import RULES


class Config(Model):
    store: Text = "store"
    work: Text = "work"
    shard_mb: Annotated[Positive, Field(ge=0.0001)] = 64.0
    fork_server: StrictBool = True
    corpora: dict[Name, Corpus]
    datasets: Annotated[dict[Name, Dataset], Field(min_length=1)]

    @field_validator("datasets")
    @classmethod
    def _with_their_kinds(
        cls, datasets: dict[str, Dataset], info: ValidationInfo
    ) -> dict[str, Dataset]:
        corpora = info.data.get("corpora", {})
        return {name: x.of_corpora(corpora) for name, x in datasets.items()}

    @model_validator(mode="after")
    def _names_train_plainly(self) -> Self:
        for name, corpus in self.corpora.items():
            check_split_names(name, corpus)
        return self

    @model_validator(mode="after")
    def _supplies_every_dataset(self) -> Self:
        for name, dataset in self.datasets.items():
            for corpus in (*dataset.corpora, *dataset.compared_corpora):
                key = "corpora" if corpus in dataset.corpora else "clean.drop_eval_overlap.corpora"
                if corpus not in self.corpora:
                    hint = nearest(corpus, list(self.corpora))
                    raise ValueError(f"datasets.{name}.{key}: no corpus is {corpus!r}. {hint}")
                if corpus not in dataset.corpora and set(self.corpora[corpus].splits) == {TRAIN}:
                    raise ValueError(
                        f"datasets.{name}.{key}: {corpus!r} has only train, and other splits are "
                        "compared. Give its split another name, such as test"
                    )
            for corpus in dataset.corpora:
                try:
                    dataset.rules(self.corpora[corpus])
                except ValueError as error:
                    raise ValueError(f"corpora.{corpus}.clean, in {name}: {error}") from None
            check_preferences(name, dataset, self.corpora)
            groups = dataset.groups(self.corpora)
            dataset.row_schema(self.corpora)
            _check_documents(name, dataset, list(dataset.field_types(self.corpora)))
            for corpus in dataset.corpora:
                if self.corpora[corpus].is_chat != bool(dataset.chat):
                    raise ValueError(
                        f"datasets.{name} has `chat`, but the corpus {corpus!r} has no `messages`. "
                        "Give it `lang` and `messages`, or a dataset of its own"
                        if dataset.chat
                        else f"datasets.{name}: {corpus!r} has `messages`. Add `chat: true`"
                    )
                if all(group.corpus != corpus for group in groups):
                    has = self.corpora[corpus].pairs or self.corpora[corpus].languages
                    raise ValueError(
                        f"datasets.{name}: the corpus {corpus!r} has {json.dumps(has)} and so "
                        "supplies nothing. Correct the languages or leave it out"
                    )
            for lang in dataset.langs:
                if all(lang not in group.langs for group in groups):
                    raise ValueError(
                        f"datasets.{name}.lang: no corpus supplies {lang}. Add one that does or "
                        "leave the language out"
                    )
            for pair in dataset.listed_pairs:
                if all(group.langs[:2] != pair for group in groups):
                    raise ValueError(
                        f"datasets.{name}.pairs: no corpus supplies [{', '.join(pair)}]. Add one "
                        "that does or leave the pair out"
                    )
        return self

    @model_validator(mode="after")
    def _has_what_its_rules_judge(self) -> Self:
        usable: dict[str, set[str]] = {}  # by corpus: its fields, and its datasets' scores
        for name, dataset in self.datasets.items():
            for corpus in dataset.corpora:
                types = dataset.score_and_field_types(self.corpora[corpus])
                usable.setdefault(corpus, set()).update(types)
                for field, condition in dataset.conditions(self.corpora[corpus]).items():
                    if field in types and (misfit := condition.misfit(types[field])):
                        raise ValueError(f"keep.{field}, for the corpus {corpus!r}: {misfit}")
            every = (dataset.score_and_field_types(self.corpora[x]) for x in dataset.corpora)
            _check_names(
                f"datasets.{name}", dataset.conditions(), {x for types in every for x in types}
            )
        for corpus, names in usable.items():
            if clean := self.corpora[corpus].clean:
                given = clean.model_dump().get("keep", {})
                _check_names(f"corpora.{corpus}", [x for x in given if given[x]], names)
        for name, dataset in self.datasets.items():
            check_rules_have_train(name, dataset, self.corpora)
            check_given_ids(name, dataset, self.corpora)
            for corpus in dataset.corpora:
                _check_corpus_can_be_judged(name, dataset, corpus, self.corpora[corpus])
        return self


def _check_corpus_can_be_judged(key: str, dataset: Dataset, name: str, corpus: Corpus) -> None:
    """Refuse a condition on a field that a corpus lacks, as its rows could all go or all stay."""
    known = {*dataset.score_and_field_types(corpus), *(x for rule in RULES for x in rule.scores)}
    unknown = [field for field in dataset.conditions(corpus) if field not in known]
    if unknown and TRAIN in corpus.splits:
        raise ValueError(
            f"datasets.{key}: the corpus {name!r} has no field or score {unknown[0]!r} for `keep` "
            "to judge. Add it to `fields` or `scores`. To keep that corpus's rows unjudged, give "
            f"it `clean: {{keep: {{{unknown[0]}: null}}}}`"
        )


def _check_documents(name: str, dataset: Dataset, fields: list[str]) -> None:
    if dataset.context and dataset.row_kind.is_preference:
        raise ValueError(f"datasets.{name}: `context` is not for rows with `rejected`. Delete it")
    for key, field in dataset.document_fields.items():
        if field not in fields:
            hint = nearest(field, fields) if fields else "Add it to a corpus's `fields`."
            raise ValueError(f"datasets.{name}.{key}: no corpus has the field {field!r}. {hint}")


def _check_names(key: str, names: Iterable[str], known: set[str]) -> None:
    for name in names:
        if name not in known:
            hint = nearest(name, sorted(known)) if known else "Add it to `fields` or `scores`."
            raise ValueError(f"{key}.clean.keep: no field or score is {name!r}. {hint}")
