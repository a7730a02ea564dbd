"""Pairs that the hook has made into one row, where the config needs both of their sides."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from corpusmill.arrays import to_numpy
from corpusmill.config.base import TRAIN
from corpusmill.config.keep import ALIGNMENT
from corpusmill.formatting import counted
from corpusmill.inspection.rows import Doubt, InspectedRows
from loaders.format.columns import Array
from loaders.format.schema import PROMPT, SOURCE, TARGET


def missing_sources(rows: InspectedRows) -> Iterator[Doubt]:
    """Refuse a row without a source that meets `template` or a rule on pairs."""
    dataset = rows.recipe.dataset
    if not (dataset.pairs and dataset.preprocess):
        return
    if dataset.template:
        fault = "no source, or a prompt, but `template` makes the prompt from the source"
        cure = "Return (source, target) from the hook, or delete `template`."
    elif rules := _rules_on_pairs(rows):
        fault = f"no source, but `{rules[0]}` judges the two sides of a pair"
        cure = (
            "Return (source, target) from the hook, and frame the cleaned pair with a key such as "
            '`template: "{source_lang}: {source}\\n{target_lang}: {target}"`. Or delete the rule.'
        )
    else:
        return
    found = [_without_source(rows, shard) for shard in range(len(rows.shards))]
    if count := sum(map(len, found)):
        shard = next(number for number, own in enumerate(found) if len(own))
        yield Doubt(
            ("source", rows.group.corpus),
            f"the hook gives {counted(count, 'row')} of {rows.title} {fault}. The first is at "
            f"{rows.place(shard, int(found[shard][0]))}. {cure}",
            is_refusal=True,
        )


def _rules_on_pairs(rows: InspectedRows) -> list[str]:
    """Return the keys of the rules that judge these rows, and need each side by itself."""
    recipe, corpus = rows.recipe, rows.group.corpus
    dataset, clean = recipe.dataset, recipe.text_rules(corpus)
    rules = {
        "clean.drop_untranslated": clean.drop_untranslated,
        "clean.language": clean.language,
        "clean.keep.alignment": ALIGNMENT in recipe.conditions(corpus),
        "clean.dedup.side": dataset.dedup and dataset.dedup.side != "both",
        "filter.max_ratio": dataset.filter.max_ratio,
    }
    return [key for key, is_on in rules.items() if is_on and rows.split == TRAIN]


def _without_source(rows: InspectedRows, shard: int) -> Array:
    """Return the numbers of a shard's rows. Under a template, one with a prompt counts too."""
    has_template, found = bool(rows.recipe.dataset.template), []
    hooked = rows.shards[shard].files.prepared  # held-out rows meet the template, but no rule
    for text in hooked if has_template else hooked[:1]:
        table = text.read()
        is_found = pc.and_(table[SOURCE].is_null(), table[TARGET].is_valid())
        if has_template:
            is_found = pc.or_(is_found, table[PROMPT].is_valid())
        found.append(to_numpy(is_found))
    return np.flatnonzero(np.any(found, axis=0))
