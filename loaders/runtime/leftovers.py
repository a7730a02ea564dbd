"""The rest of an epoch as a view, for new options that put its rows in another order."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from loaders.batches.builder import Arrays, Builder
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.plans.plan import EpochPlan
from loaders.runtime.batcher import Batcher
from loaders.split import Split
from loaders.views.fragments import Fragments

_AT_ONCE = 4096  # batches
_NONE = np.empty(0, np.int64)


@dataclass(frozen=True)
class Leftovers:
    positions: Array  # ascending, in the old loader's view
    stretches: tuple[Array, Array] | None = None  # skips and lengths, unless all rows are whole
    skipped: int = 0  # tokens of rows that were begun, and have no meaning in part

    def view(self, rows: Split) -> Split:
        """`rows` has those at the positions."""
        return rows if self.stretches is None else Fragments.of(rows, *self.stretches)


def _each(plan: EpochPlan, batch: int, skip: int) -> Iterator[Array]:
    end = len(plan.bounds)
    for low in range(batch, end, _AT_ONCE):
        batches = np.arange(low, min(low + _AT_ONCE, end))
        (starts, sizes), skips = plan.bounds.slots(batches), skip * (batches == batch)
        yield from (rows for _, rows in plan.in_stretches(starts + skips, sizes - skips))


def leftover_rows(plan: EpochPlan, batch: int, skip: int) -> Array:
    """The rows from this batch on, but its first `skip`."""
    return np.concatenate([_NONE, *_each(plan, batch, skip)])


def leftover_view(
    loader: Batcher, plan: EpochPlan, builder: Builder, batch: int, skip: int
) -> Leftovers:
    split = loader._split
    if not loader._has_pieces():
        positions = np.sort(leftover_rows(plan, batch, skip))
        return (
            _within(split, positions, 0, split.lengths[positions])
            if isinstance(split, Fragments)
            else Leftovers(positions)
        )
    found = [np.stack(loader._pieces(builder, rows)) for rows in _each(plan, batch, skip)]
    table = np.concatenate([np.empty((4, 0), np.int64), *found], axis=1)
    table = table[:, (table[2] > 0) | (table[3] == 0)]  # not what is only BOS or EOS of a text
    if not table.size:
        return Leftovers(_NONE)
    positions, skips, lengths, totals = table[:, np.lexsort(table[1::-1])]

    # Pieces that touch are joined. The offsets keep a document's ends above all earlier ones.
    offsets = positions * (int(totals.max()) + 1)
    ends = np.maximum.accumulate(offsets + skips + lengths)
    firsts = np.flatnonzero(np.append(True, (offsets + skips)[1:] > ends[:-1]))
    ends = (ends - offsets)[np.append(firsts[1:], len(ends)) - 1]
    positions, skips, totals = positions[firsts], skips[firsts], totals[firsts]
    is_whole = ends - skips == totals
    if split.columns != (TEXT,) or split.rows.schema.is_chat:
        return Leftovers(positions[is_whole], None, int((ends - skips)[~is_whole].sum()))
    if is_whole.all() and not isinstance(split, Fragments):
        return Leftovers(positions)
    return _within(split, positions, skips, ends - skips)


def _within(split: Split, positions: Array, skips: Array | int, lengths: Array) -> Leftovers:
    before = split.skips[positions] if isinstance(split, Fragments) else 0 * positions
    return Leftovers(positions, (before + skips, lengths))


@dataclass(frozen=True)
class ListedBuilder:
    """Builds from such a view, but names its rows as the whole split does."""

    builder: Builder
    loader: Batcher
    origins: Array

    def build(self, rows: Array, sizes: Array) -> list[Arrays]:
        batches = self.builder.build(rows, sizes)
        for batch in () if self.loader._has_fixed_shape else batches:
            batch["index"] = self.origins[batch["index"]]
        return batches

    def blank(self, batch: Arrays) -> None:
        self.builder.blank(batch)

    def label_counts(self, rows: Array) -> Array | None:
        return self.builder.label_counts(rows)

    def contents(self, rows: Array) -> tuple[Array, Array]:
        places, stored = self.builder.contents(rows)
        view = self.loader._split
        return places, view.stored(stored) if isinstance(view, Fragments) else stored
