"""Refusals of configs whose rows would miss what only the split named `train` gets."""

import re
from collections.abc import Mapping

from corpusmill.config.corpora import Corpus
from corpusmill.config.datasets import Dataset
from corpusmill.models import TRAIN, Model

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_TRAINING = re.compile(r"(pre|post)?train(ing|val|dev)?(set|data)?|trn")
_EVALUATION = re.compile(r"dev|eval(uation)?|held|holdout|test|val(id|idation)?")

# These also have a meaning outside train.
_OF_EVERY_SPLIT = {"normalize", "block", "max_unknown_share"}


def check_split_names(name: str, corpus: Corpus) -> None:
    """Refuse a split that is named like training data, and would be taken for evaluation."""
    for split in corpus.splits:
        words = [word.lower() for word in _WORD.findall(split)]
        is_like_train = split != TRAIN and any(map(_TRAINING.fullmatch, words))
        if is_like_train and not any(map(_EVALUATION.fullmatch, words)):
            cure = "List its files under `train`" if TRAIN in corpus.splits else "Name it `train`"
            if corpus.is_on_hub:
                cure = f"Write `splits: {{train: [{', '.join(corpus.splits[split])}]}}`"
            raise ValueError(
                f"corpora.{name}.splits.{split}: only the split named `train` is cleaned and "
                f"shuffled, so this one would be evaluation data. {cure}, or name it "
                f"`{split}_eval` if it is for evaluation"
            )


def check_rules_have_train(name: str, dataset: Dataset, corpora: Mapping[str, Corpus]) -> None:
    """Refuse a rule that would judge no row."""
    without_train = [corpus for corpus in dataset.corpora if TRAIN not in corpora[corpus].splits]
    sections: dict[str, Model | None] = {}
    if len(without_train) == len(dataset.corpora):
        sections = {
            f"datasets.{name}.clean": dataset.clean,
            f"datasets.{name}.filter": dataset.filter,
        }
    sections |= {f"corpora.{corpus}.clean": corpora[corpus].clean for corpus in without_train}
    for key, section in sections.items():
        if section and (rules := _rules_that_are_on(section)):
            raise ValueError(
                f"{key}.{rules[0]} judges only the split `train`, and there is none in "
                f"{', '.join(without_train)}. Rename the split that it should judge to `train`, or "
                "delete the rule"
            )


def _rules_that_are_on(section: Model) -> list[str]:
    given = section.model_dump(exclude_defaults=True, exclude=_OF_EVERY_SPLIT)
    if "keep" in given:
        given["keep"] = any(given["keep"].values())
    return [key for key in given if given[key] or isinstance(given[key], dict)]
