"""Plans for the loaders whose rows are a split's own, made from its class table alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import below, derive, keys_for, permute
from loaders.plans.plan import BatchBounds, EpochPlan, cut_by_rows, cut_by_tokens
from loaders.plans.runs import changes, edges_of, locate
from loaders.plans.sampling import draws_before

_JITTER = 3  # in tokens: how far a class may stray from its place by length, to meet other classes


@dataclass(frozen=True)
class Classes:
    """A view's class table as a loader sees it. Each array is int64 [classes]."""

    groups: Array  # ascending
    counts: Array
    pools: Array  # a batch holds rows of one pool
    major: Array  # the length that orders the rows; under a token budget, the longer side's
    minor: Array  # orders the rows of one major length

    def by_group(self) -> "Classes":
        """The table without lengths: a class for each group."""
        edges = changes(self.groups)
        first, counts = edges[:-1], np.diff(edges_of(self.counts)[edges])
        return Classes(self.groups[first], counts, self.pools[first], 0 * counts, 0 * counts)


@dataclass(frozen=True)
class Batching:
    """What a plan needs to know of a loader's options."""

    max_tokens: int | None
    batch_size: int | None
    bucket: bool
    shuffle: bool
    drop_last: bool
    seed: int
    max_rows: int | None = None  # beside max_tokens

    @property
    def by_length(self) -> bool:
        return self.max_tokens is not None or self.bucket


@dataclass(frozen=True)
class Draws:
    """The rows that each class gives to an epoch, where rows are sampled. Each is [classes]."""

    before: Array  # how many it has given to earlier epochs
    counts: Array
    keys: Array  # of the one order in which its rows are drawn

    @classmethod
    def of(cls, classes: Classes, quota: Array, seed: int, epoch: int) -> "Draws":
        """`quota` has the rows that each group gives."""
        before, after = (
            draws_before(n, classes.groups, classes.counts, quota) for n in (epoch, epoch + 1)
        )
        return cls(before, after - before, keys_for(derive(seed, "turns"), np.arange(len(before))))


def plan_classes(
    classes: Classes,
    ordered: Callable[[Array], Array],
    batching: Batching,
    epoch: int,
    draws: Draws | None = None,
) -> EpochPlan:
    """`ordered` is Split.ordered.

    Classes of one pool and equal lengths make a cell, whatever their corpus. The cells lie in
    order of length, and each is shuffled within itself.
    """
    counts = classes.counts if draws is None else draws.counts
    key = derive(batching.seed, epoch, "rows") if batching.shuffle else None

    order = _by_length(classes, key)
    order = order[counts[order] > 0]
    pools, major = classes.pools[order], classes.major[order]
    class_edges = edges_of(counts[order])
    cells = changes(pools, major, classes.minor[order])
    cell_edges = class_edges[cells]
    cell_sizes = np.diff(cell_edges)
    first_ranks = edges_of(classes.counts)[order]

    def rows(slots: Array) -> Array:
        run, place = locate(cell_edges, slots)
        if key is not None:
            place = permute(place, cell_sizes[run], keys_for(key, run))
        if len(cell_edges) < len(class_edges):
            run, place = locate(class_edges, cell_edges[run] + place)
        if draws is not None:
            # A class's rows are drawn in one fixed order that goes on across epochs, so none
            # repeats until all have been used.
            number = order[run]
            size = classes.counts[number]
            place = permute((draws.before[number] + place) % size, size, draws.keys[number])
        return ordered(first_ranks[run] + place)

    return EpochPlan(_cut(pools, major, class_edges, batching, epoch), rows)


def plan_file_order(pools: Array, batch_size: int, drop_last: bool) -> EpochPlan:
    """`pools` counts the rows of each run that may share batches."""
    return EpochPlan(cut_by_rows(pools, batch_size, drop_last, None), lambda slots: slots)


def _by_length(classes: Classes, key: int | None) -> Array:
    """The classes by pool and falling major length.

    The minor length rises and falls in turn, so a batch that crosses from one major length to the
    next still holds similar rows.
    """
    span = int(np.abs(classes.minor).max(initial=0)) + 1
    minor = np.where(classes.major % 2, classes.minor, -classes.minor) + span
    place = minor
    if key is not None:
        place = minor + below(keys_for(key, classes.major * 2 * span + minor), _JITTER + 1)
    keys = minor, place, classes.major.max(initial=0) - classes.major, classes.pools
    # NumPy sorts narrow keys by radix, several times faster.
    return np.lexsort([k.astype(np.min_scalar_type(k.max(initial=0))) for k in keys])


def _cut(pools: Array, major: Array, edges: Array, batching: Batching, epoch: int) -> BatchBounds:
    key = derive(batching.seed, epoch, "batches") if batching.shuffle else None
    if batching.max_tokens is not None:
        runs = changes(pools, major)
        first, counts = runs[:-1], np.diff(edges[runs])
        return cut_by_tokens(
            pools[first], major[first], counts, batching.max_tokens, key, batching.max_rows
        )
    assert batching.batch_size is not None
    sizes = np.diff(edges[changes(pools)])
    if len(sizes) == 1 and not batching.by_length:
        key = None  # the rows are shuffled already, and so the short batch stays the last
    return cut_by_rows(sizes, batching.batch_size, batching.drop_last, key)
