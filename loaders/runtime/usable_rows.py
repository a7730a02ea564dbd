"""The rows of a split that a loader plans: those that fit its length limit and have a label."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from loaders.batches.causal_rows import CausalRows, causal_lengths, is_plain_text
from loaders.batches.padding import cut_to
from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.plans.window_rows import UsableRows
from loaders.runtime.notices import refuse, warn
from loaders.split import Split

LabelTest = Callable[[Array], Array]  # from stored rows to whether each has a label

_ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class LengthLimit:
    """A limit on pairs or conversations, which cannot be continued in another row as text can."""

    option: str  # "max_len" or "seq_len"
    tokens: int
    overlong: str | None
    width: Callable[..., Array]  # from each side's stored lengths to the length in a batch

    def count_overlong(self, split: Split) -> int:
        """Return how many rows pass the limit, or refuse them if `overlong` is not set."""
        widths, counts = self.width(*split.classes[:, 1:-1].T), split.classes[:, -1]
        count = int(counts[widths > self.tokens].sum())
        if count and self.overlong is None:
            refuse(
                f"{count:,} of the {len(split):,} rows of {split.name} are longer than "
                f"{self.option}={self.tokens:,}. Raise it to {widths.max():,} to fit them all, or "
                f"pass overlong='truncate' to cut off their ends, or overlong='drop' to leave "
                f"them out."
            )
        return count


def checked_overlong(overlong: object) -> str | None:
    if overlong not in (None, "truncate", "drop"):
        raise InputError(f"overlong={overlong!r}: give 'truncate', 'drop' or None.")
    return None if overlong is None else str(overlong)


def saved_overlong(overlong: str | None) -> str | None:
    """Return it as a state has it. A loader that was not refused without it cuts no row."""
    return overlong if overlong == "drop" else None


def usable_rows(split: Split, has_label: LabelTest | None, limit: LengthLimit | None) -> UsableRows:
    """Leave out the rows that `limit` drops, and those without a label.

    `has_label` is None where all rows are known to have one. No row is read unless it must be.
    """
    overlong = limit.count_overlong(split) if limit else 0
    dropping = limit if limit and overlong and limit.overlong == "drop" else None
    if has_label is None and dropping is None:
        return UsableRows(split)
    fits, is_labelled = np.ones(len(split), bool), np.ones(len(split), bool)
    for positions in _in_stored_order(split):
        stored = split.stored(positions)
        if dropping:
            sides = (split.rows.ids[side].lengths(stored) for side in split.columns)
            fits[positions] = dropping.width(*sides) <= dropping.tokens
        if has_label:
            is_labelled[positions] = has_label(stored)
    kept = np.flatnonzero(fits & is_labelled)
    if len(kept) == len(split):
        return UsableRows(split)

    within = f" within {limit.option}={limit.tokens:,}" if limit and overlong else ""
    if not len(kept):
        cure = "Raise it." if within else "Use rows that have text to learn."
        what = "fits" if dropping else "has a label"
        refuse(f"None of the {len(split):,} rows of {split.name} {what}{within}. {cure}")
    if unlabelled := int((fits & ~is_labelled).sum()):
        warn(
            f"{unlabelled:,} of the {len(split):,} rows of {split.name} have no label{within}, "
            f"and are left out."
        )
    return UsableRows(split[kept], kept)


def usable_causal_rows(
    split: Split, rows: CausalRows, option: str, tokens: int | None, overlong: str | None
) -> UsableRows:
    """Return `usable_rows` for a causal model. `option` names its limit of so many tokens."""
    limit = None
    if is_plain_text(split):
        tokens = None
    elif tokens is not None:
        limit = LengthLimit(option, tokens, overlong, lambda *x: causal_lengths(rows.framing, *x))

    def has_label(stored: Array) -> Array:
        lengths = cut_to(rows.lengths(stored), tokens)
        return rows.label_counts(stored, np.zeros_like(stored), lengths, is_context=True) > 0

    lengths = causal_lengths(rows.framing, *split.classes[:, 1:-1].T)
    is_truncated = overlong != "drop" and tokens is not None and (lengths > tokens).any()
    may_lack_label = is_truncated or (lengths < 2).any()
    # The build drops conversations without an answer from `train`, whose segments may be remote.
    is_stored_train = split.name == "train" and not split.rows.segments.is_resident
    if (loss := rows.data.loss) is not None and not is_stored_train:
        is_answered = loss.lengths(split.stored(np.arange(len(split)))) > 0
        # A split with no answer at all holds prompts to generate from.
        may_lack_label = is_answered.any()
    return usable_rows(split, has_label if may_lack_label else None, limit)


def _in_stored_order(split: Split) -> Iterator[Array]:
    """Yield the split's positions a block at a time, so that each segment is read once."""
    for first in range(0, len(split), _ROWS_AT_ONCE):
        positions = np.arange(first, min(first + _ROWS_AT_ONCE, len(split)))
        yield split.parts.positions(np.zeros(1, np.int64), positions)
