"""What a dataset cannot ask of a corpus that gives ids, as that has no text."""

from collections.abc import Iterator, Mapping

from corpusmill.config.corpora import BaseCorpus
from corpusmill.config.datasets import Dataset
from corpusmill.models import TRAIN
from corpusmill.rules.base import TokenRule
from corpusmill.tokenizers.config import ArtifactConfig, PretrainedConfig, WordConfig

_OVERLAP = "clean.drop_eval_overlap"
_OF_COPIES = ("clean.dedup", "clean.near_dedup")
# These only compare rows with each other, or judge their scores. Any other rule reads text.
_WITHOUT_TEXT = ("", *_OF_COPIES, _OVERLAP, "holdout", "clean.keep", "clean.block")


def check_given_ids(name: str, dataset: Dataset, corpora: Mapping[str, BaseCorpus]) -> None:
    """Raise ValueError if the dataset would take ids for text, or for another tokenizer's."""
    used = {x: corpora[x] for x in (*dataset.corpora, *dataset.compared_corpora)}
    with_ids = [x for x, corpus in used.items() if corpus.has_ids]
    for corpus in (x for x in with_ids if x in dataset.corpora):
        if not _has_a_given_vocabulary(dataset):
            raise ValueError(
                f"datasets.{name}: the corpus {corpus!r} has ids, so name the vocabulary that made "
                "them: a tokenizer of type pretrained or artifact, or `tokenizer: {type: word}` "
                "with `dictionary: {path: dict.txt}`. A `dictionary` cannot have `min_count`"
            )
        keys = list(_keys_on_text(dataset, corpora[corpus]))
        if any(group.corpus == corpus and any(group.texts) for group in dataset.groups(corpora)):
            keys.append("a prefix with `text`")
        if keys:
            raise ValueError(
                f"datasets.{name}: {keys[0]} needs text, and the corpus {corpus!r} has only ids. "
                "Remove it, or give that corpus a dataset of its own"
            )
    with_text = [x for x in used if x not in with_ids]
    if with_ids and with_text and (keys := list(_keys_that_compare(dataset, used))):
        raise ValueError(
            f"datasets.{name}: `{keys[0]}` cannot compare the ids of {with_ids[0]!r} with the text "
            f"of {with_text[0]!r}. Make two datasets and join them with `loaders.Mix`, or set that "
            "key to false"
        )


def _has_a_given_vocabulary(dataset: Dataset) -> bool:
    for vocabulary in dataset.vocabularies:
        tokenizer, dictionary = dataset.tokenizers[vocabulary.tokenizer_key], vocabulary.dictionary
        if dictionary and dictionary.min_count is not None:
            return False
        is_listed = isinstance(tokenizer, WordConfig) and dictionary and dictionary.path
        if not (is_listed or isinstance(tokenizer, PretrainedConfig | ArtifactConfig)):
            return False
    return True


def _keys_on_text(dataset: Dataset, corpus: BaseCorpus) -> Iterator[str]:
    yield from (f"`edit.{edit.key}`" for edit in dataset.edit.chain)
    yield from (f"`{key}`" for key in dataset.functions)
    for rule in dataset.rules(corpus):
        if rule.key not in _WITHOUT_TEXT and not isinstance(rule, TokenRule):
            yield f"`{rule.key}`"
        yield from (f"`clean.keep.{score}`" for score in rule.scores)
    if dataset.context:
        yield "`context`"
    for key, tokenizer in dataset.tokenizers.items():
        if isinstance(tokenizer, PretrainedConfig) and tokenizer.extend:
            yield f"`{key}.extend`"
    yield from (
        f"`holdout.{x}.from`" for x, holdout in dataset.holdouts.items() if holdout.reference
    )
    if dataset.template:
        yield "`template`"
    if dataset.keep_text == "raw":
        yield "`keep_text: raw`"


def _keys_that_compare(dataset: Dataset, used: Mapping[str, BaseCorpus]) -> Iterator[str]:
    has_evaluation = dataset.holdout or any(set(x.splits) != {TRAIN} for x in used.values())
    for rule in dataset.rules():
        if rule.key in _OF_COPIES or (rule.key == _OVERLAP and rule.setting and has_evaluation):
            yield rule.key
