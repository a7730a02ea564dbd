"""collate(): our batches from a stock DataLoader."""

from typing import Any

from loaders.batches.collate import Collate
from loaders.errors import InputError
from loaders.format.schema import SOURCE
from loaders.masked_loader import MaskedLoader
from loaders.pair_loader import PairLoader
from loaders.split import Split

_PAIR = (
    "max_len",
    "overlong",
    "bos",
    "pad_id",
    "time_major",
    "source_as_prompt",
    "bucket",
    "style",
    "pad_to_multiple_of",
)
_MASKED = (
    "max_len",
    "chunk",
    "pad_to_max_len",
    "mask_probability",
    "seed",
    "whole_words",
    "pad_to_multiple_of",
)


def collate(split: Split, **options: Any) -> Collate:
    """Return a `collate_fn` that makes PairLoader's batch of a pair split, else MaskedLoader's.

    It takes those of the loader's options that shape a batch.
    """
    if not isinstance(split, Split):
        raise InputError(
            f"collate() takes a split, such as loaders.load(...)['train'], not {split!r:.80}. "
            f"Give a Mix to a loader."
        )
    pairs = SOURCE in split.columns
    known = _PAIR if pairs else _MASKED
    if unknown := [name for name in options if name not in known]:
        raise InputError(
            f"collate() has no option {unknown[0]} for this split. It takes {', '.join(known)}; "
            f"which rows make a batch is up to the DataLoader."
        )
    if pairs:
        return PairLoader(split, batch_size=1, **options).collate
    return MaskedLoader(split, batch_size=1, **options).collate
