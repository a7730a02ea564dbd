"""What a dataset needs if its corpora have `rejected`."""

from collections.abc import Mapping

from corpusmill.config.corpora import BaseCorpus
from corpusmill.config.datasets import Dataset
from loaders.format.schema import CHOSEN, LOSS, REJECTED

_OWN_NAMES = {
    "completion_mask",
    *(
        side + end
        for side in (CHOSEN, REJECTED)
        for end in ("", "_ids", "_len", "_text", "_lang", f"_{LOSS}_spans")
    ),
}


def check_preferences(name: str, dataset: Dataset, corpora: Mapping[str, BaseCorpus]) -> None:
    if dataset.has_rejected and (fault := _fault(dataset, corpora)):
        raise ValueError(f"datasets.{name} has rejected answers, {fault}")


def _fault(dataset: Dataset, corpora: Mapping[str, BaseCorpus]) -> str | None:
    if plain := [name for name in dataset.corpora if not corpora[name].has_rejected]:
        return f"but its corpus {plain[0]!r} has none. Give it `rejected`, or a dataset of its own"
    if not (dataset.chat or dataset.template):
        return (
            "which need `chat: true` for conversations, or `pairs` and a `template` such as "
            '"{source}\\n{target}"'
        )
    if dataset.chat_settings.learn == "none":
        return (
            "and `learn: none` keeps no answer. For the prompts alone, add a corpus that reads "
            "the same files with `messages` only"
        )
    targets: dict[str, str] = {}
    for group in dataset.groups(corpora):
        if (first := targets.setdefault(group.corpus, group.langs[-1])) != group.langs[-1]:
            return (
                f"which are in one language, but {group.corpus!r} supplies targets in {first} and "
                f"in {group.langs[-1]}. Give that corpus `pairs` with one target"
            )
    if taken := sorted(_OWN_NAMES & {*dataset.field_types(corpora), *dataset.scores}):
        return f"so {taken[0]!r} is one of its own columns. Rename that field to my_{taken[0]}"
    return None
