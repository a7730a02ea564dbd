"""Taking excluded rows out of batches whose spans have been found.

A padded batch loses the row. Where its shape is fixed, or it would have no row left, a filler takes
the row's place. In a packed row, the document's spans are erased where they lie.
"""

from dataclasses import replace

import numpy as np

from loaders.format.columns import Array
from loaders.plans.runs import edges_of
from loaders.runtime.building import FoundRows, Stretch
from loaders.runtime.omissions import Omissions


def without_excluded(stretch: Stretch, omissions: Omissions, epoch: int, numbers: Array) -> Stretch:
    """Return what is left of a stretch, whose batches have these numbers in an epoch."""
    if not omissions.exclusions:
        return stretch
    setup, number_by_row = stretch.setup, numbers.repeat(stretch.sizes)
    is_gone, by_reader = np.zeros(len(number_by_row), bool), []
    for found in stretch.by_reader:
        # The sources of one reader are views of one stored split.
        spans, split = found.rows.spans, setup.specs[found.sources[0]].split
        since = omissions.excluded_since(split, spans.rows, epoch)
        is_excluded = since <= spans.for_each(number_by_row[found.indices])
        if spans.counts is None:
            is_gone[found.indices] = is_excluded
        elif is_excluded.any():
            rows = replace(found.rows, spans=replace(spans, is_erased=is_excluded))
            found = replace(found, rows=rows)
        by_reader.append(found)
    if not is_gone.any():
        return replace(stretch, by_reader=by_reader)

    is_filler, firsts = is_gone, edges_of(stretch.sizes)[:-1]
    if not setup.options.has_batches_of_one_shape:
        is_filler = np.zeros_like(is_gone)
        is_filler[firsts] = np.logical_and.reduceat(is_gone, firsts)
    is_kept = ~is_gone | is_filler
    new_indices, left = is_kept.cumsum() - 1, list[FoundRows]()
    for found in by_reader:
        for is_chosen, builder in (~is_gone, found.builder), (is_filler, found.reader.filler):
            if len(chosen := np.flatnonzero(is_chosen[found.indices])):
                part = found.chosen(chosen, new_indices[found.indices[chosen]])
                left.append(replace(part, builder=builder))
    return Stretch(setup, np.add.reduceat(is_kept, firsts, dtype=np.int64), left)
