"""Pairs that the hook has made into one row, where the config needs both of their sides."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow.compute as pc

from corpusmill.arrays import to_numpy
from corpusmill.config.recipe import Recipe
from corpusmill.formatting import counted
from corpusmill.inspection.rows import Doubt, InspectedRows
from corpusmill.models import TRAIN
from corpusmill.shards.text import TextShard
from loaders.format.columns import Array
from loaders.format.schema import PROMPT, SOURCE, TARGET


def missing_sources(rows: InspectedRows) -> Iterator[Doubt]:
    """Refuse a row without a source that meets `template` or a rule on pairs."""
    corpus, hooked = rows.group.corpus, [shard.files.prepared for shard in rows.shards]
    if text := source_refusal(rows.recipe, corpus, rows.split, hooked, rows.title, rows.place):
        yield Doubt(("source", corpus), text, is_refusal=True)


def source_refusal(
    recipe: Recipe,
    corpus: str,
    split: str,
    hooked: Sequence[Sequence[TextShard]],
    title: str,
    place: Callable[[int, int], str],
) -> str | None:
    """Return the message for a build and a preview alike, or None if all is well.

    `hooked` has the text after the hook, by shard and destination. `title` names these rows, and
    `place` gives the file and line of a shard's row.
    """
    dataset = recipe.dataset
    if not (dataset.row_kind.is_pair and dataset.preprocess):
        return None
    if dataset.template:
        fault = "no source, or a prompt, but `template` makes the prompt from the source"
        cure = "Return (source, target) from the hook, or delete `template`."
    elif split == TRAIN and (rules := _rules_on_pairs(recipe, corpus)):
        fault = f"no source, but `{rules[0]}` judges the two sides of a pair"
        cure = (
            "Return (source, target) from the hook, and frame the cleaned pair with a key such as "
            '`template: "{source_lang}: {source}\\n{target_lang}: {target}"`. Or delete the rule.'
        )
    else:
        return None
    found = [_without_source(texts, bool(dataset.template)) for texts in hooked]
    if not (count := sum(map(len, found))):
        return None
    shard = next(number for number, rows in enumerate(found) if len(rows))
    return (
        f"the hook gives {counted(count, 'row')} of {title} {fault}. The first is at "
        f"{place(shard, int(found[shard][0]))}. {cure}"
    )


def _rules_on_pairs(recipe: Recipe, corpus: str) -> list[str]:
    """Return the keys of the rules that judge a corpus's train, and need each side by itself."""
    return [key for rule in recipe.rules(corpus) if (key := rule.key_that_needs_sources())]


def _without_source(hooked: Sequence[TextShard], has_template: bool) -> Array:
    """Return the numbers of a shard's rows. Under a template, one with a prompt counts too."""
    found = []
    for text in hooked if has_template else hooked[:1]:  # no rule judges held-out rows
        table = text.read()
        is_found = pc.and_(table[SOURCE].is_null(), table[TARGET].is_valid())
        if has_template and text.others:
            is_found = pc.or_(is_found, table[PROMPT].is_valid())
        found.append(to_numpy(is_found))
    return np.flatnonzero(np.any(found, axis=0))
