"""A pair as one row."""

from collections.abc import Mapping, Sequence

import numpy as np

from loaders.batches.padding import read
from loaders.errors import InputError
from loaders.format.columns import Array, Column, Gathered
from loaders.format.schema import SOURCE, TARGET
from loaders.plans.runs import edges_of, expand
from loaders.split import Split


def require_shared_ids(split: Split, what: str) -> None:
    source, target = split.tokenizers[SOURCE], split.tokenizers[TARGET]
    if source.path != target.path and source.dictionary.tokens != target.dictionary.tokens:
        raise InputError(
            f"{what} puts both sides in one row, but each has ids of its own. "
            "Build the dataset with one tokenizer for both."
        )


def joined(
    ids: Mapping[str, Column], stored: Array, columns: Sequence[str], eos: int | None
) -> Gathered:
    """Return each row's columns end to end, with EOS after its source if it has one."""
    parts = {column: ids[column].gather(stored) for column in columns}
    widths = {column: part.lengths + (column == SOURCE) for column, part in parts.items()}
    edges = edges_of(np.sum(list(widths.values()), axis=0))
    flat, at = np.empty(edges[-1], np.uint32), edges[:-1]
    for column, (values, starts, _) in parts.items():
        lengths = widths[column]
        flat[expand(at, lengths)] = read(values, expand(starts, lengths))
        at = at + lengths
        if column == SOURCE:
            flat[at[lengths > 0] - 1] = eos
    return Gathered(flat, edges[:-1], np.diff(edges))
