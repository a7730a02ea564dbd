"""A pair's prompt, which is the start that the stored prompt shares with the target.

The two are tokenized apart. A space that ends a prompt is a piece of its own there, but part of the
next word in the target.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from loaders.format.columns import Array, Column, Gathered
from loaders.format.schema import PROMPT, TARGET
from loaders.plans.runs import edges_of, expand


def prompt_lengths(ids: Mapping[str, Column], stored: Array) -> Array:
    """Return how many of its stored prompt's ids each target starts with."""
    if PROMPT not in ids:
        return np.zeros(len(stored), np.int64)
    prompts = ids[PROMPT].gather(stored)
    targets = ids[TARGET].gather(stored, most=prompts.lengths)
    lengths = np.minimum(prompts.lengths, targets.lengths)
    prompt_ids, target_ids = (x.values[expand(x.starts, lengths)] for x in (prompts, targets))
    edges = edges_of(lengths)
    differences = np.append(np.flatnonzero(prompt_ids != target_ids), edges[-1])
    firsts = differences[differences.searchsorted(edges[:-1])] - edges[:-1]
    return np.asarray(np.minimum(firsts, lengths))


def with_shared_prompts(ids: Mapping[str, Column]) -> Mapping[str, Column]:
    """Return these columns with each prompt cut to the start that it shares with its target."""
    return {**ids, PROMPT: _SharedPrompts(ids)} if PROMPT in ids else ids


@dataclass(frozen=True)
class _SharedPrompts:
    ids: Mapping[str, Column]

    def lengths(self, rows: Array) -> Array:
        return prompt_lengths(self.ids, rows)

    def gather(
        self, rows: Array, skips: Array | None = None, most: Array | int | None = None
    ) -> Gathered:
        values, starts, _ = self.ids[PROMPT].gather(rows, skips, most)
        return Gathered(values, starts, self.lengths(rows) - (0 if skips is None else skips))
