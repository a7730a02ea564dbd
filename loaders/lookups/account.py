"""What a run has had of each source and corpus, in a time that does not grow with the run.

A source that has given little is counted span by span, as its builder counts. Of any other, whole
windows are worked out from the manifest and the class table, and the others are sampled.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from loaders.batches.builder import NO_LOSS, Builder
from loaders.format.columns import Array
from loaders.lookups.timeline import SourcePoint, Timeline
from loaders.plans.dealing import fair_share
from loaders.plans.keys import below, keys_for
from loaders.plans.source import PassUnits, Source
from loaders.plans.spans import TO_THE_END, BatchRows
from loaders.runtime.building import segments_read
from loaders.runtime.omissions import BatchNumber, Exclusion
from loaders.runtime.reader import in_use
from loaders.runtime.setup import Setup
from loaders.split import Split

if TYPE_CHECKING:
    import pandas

# Costs are in spans whose lengths are read.
_BUDGET = 1 << 20  # of one account
_LEAST_SAMPLE = 1 << 10
_AT_ONCE = 1 << 16
_WINDOW_COST = 1 << 10  # of a window in one pass
_BYTES_IN_A_SPAN = 32  # of a batch, where rows must be built to be counted

_ROWS, _TOKENS, _LABELS = range(3)  # the columns of counts, which are float [groups, 3]


def account(timeline: Timeline, end: BatchNumber) -> "pandas.DataFrame":
    """Return a line for each corpus of each source, for the batches before `end`."""
    import pandas

    setup, members = timeline.run.setup, timeline.run.period.members
    all_given = _all_given(timeline, end)
    budget = max(fair_share([given.cost for given in all_given], _BUDGET), _LEAST_SAMPLE)
    lines = []
    for name, split, member in zip(setup.names, setup.splits, members, strict=True):
        counts, is_exact = np.zeros((len(split.groups), 3)), True
        for given in (given for given in all_given if given.known == member):
            with in_use([given.setup.readers[given.number]]):
                counts += given.counted() if given.cost <= budget else given.estimated(budget)
            is_exact &= given.cost <= budget
        sizes = np.bincount(split.parts.groups, split.parts.counts, len(split.groups))
        corpora = np.array([group.corpus for group in split.groups])
        for corpus in dict.fromkeys(corpora[sizes > 0].tolist()):
            had = counts[corpora == corpus].sum(axis=0)
            epochs = round(had[_ROWS] / sizes[corpora == corpus].sum(), 6)
            lines.append(
                (name, corpus, *map(round, had), epochs, is_exact, split.license_of(corpus))
            )
    columns = ["source", "corpus", "rows", "tokens", "labels", "epochs", "is_exact", "license"]
    return pandas.DataFrame(lines, columns=columns)


def _all_given(timeline: Timeline, end: BatchNumber) -> list["_Given"]:
    """Return what each source gave to each stint. What follows on without a change is joined."""
    found: list[_Given] = []
    latest: dict[Source, int] = {}
    for stint in timeline.stints((0, 0), end):
        setup, omissions = stint.run.setup, timeline.omissions.known_at((stint.epoch, stint.first))
        for number, first, last in stint.by_source():
            spec, source = setup.specs[number], stint.steps.plan.schedule.sources[number]
            excluded = tuple(x for x in omissions.exclusions if x.concerns(spec.split))
            before = found[latest[source]] if source in latest else None
            if before and (before.end, before.exclusions) == (first, excluded):
                found[latest[source]] = replace(before, end=last)
            else:
                latest[source], known = len(found), stint.run.period.members[spec.member]
                found.append(_Given(setup, number, known, source, first, last, excluded))
    return found


@dataclass(frozen=True)
class _Given:
    """The rows that one source gave between two points."""

    setup: Setup
    number: int  # among the setup's sources
    known: int  # its split's number in the run
    source: Source
    first: SourcePoint
    end: SourcePoint
    exclusions: tuple[Exclusion, ...]

    @cached_property
    def cost(self) -> int:
        """The cost of counting every span."""
        windows = sum(len(among.epochs) * len(among.windows()) for among in self._passes)
        return int(len(self._units) * self._unit_cost) + (windows - 1) * _WINDOW_COST

    def counted(self) -> Array:
        return self._counts(np.arange(self._units.start, self._units.stop))

    def estimated(self, budget: int) -> Array:
        """Return the counts of the whole windows, plus those of samples of the others."""
        times = np.zeros(len(self._split.parts))  # that each part came in a whole window
        to_sample: list[tuple[range, int]] = []  # units, and how many passes they stand for
        last_window = self._units
        for among in self._passes:
            pass_, offset = among.pass_, self.source.unit_of(among.epochs[0], 0)
            cost = (among.end - among.first) * self._unit_cost + len(among.windows()) * _WINDOW_COST
            if cost <= budget / len(self._passes):
                to_sample.append(
                    (range(offset + among.first, offset + among.end), len(among.epochs))
                )
                continue
            for number in among.windows():
                first, end = pass_.first_unit(number), pass_.first_unit(number + 1)
                end = min(end, pass_.count_up_to(end))
                low, high = max(first, among.first), min(end, among.end)
                if (low, high) == (first, end) and pass_.windows[number].is_whole:
                    np.add.at(times, pass_.windows[number].parts, len(among.epochs))
                elif low < high:
                    to_sample.append((range(offset + low, offset + high), len(among.epochs)))
                if low < high:  # the last is the likeliest to be at hand
                    last_window = range(max(offset + first, 0), offset + end)
        counts, budget = self._no_counts(), budget // (len(to_sample) + bool(times.any()) or 1)
        for units, passes in to_sample:
            counts += passes * self._sampled(units, budget)
        if times.any():
            counts += self._of_parts(times, self._sampled(last_window, budget))
        return counts

    @cached_property
    def _split(self) -> Split:
        return self.setup.specs[self.number].split

    @cached_property
    def _units(self) -> range:
        return range(self.first.unit, self.end.units_begun)

    @cached_property
    def _passes(self) -> list[PassUnits]:
        return self.source.passes_between(self._units.start, self._units.stop)

    @cached_property
    def _unit_cost(self) -> float:
        options = self.setup.options
        batching = self.setup.batchings[self.setup.specs[self.number].member]
        cost = batching.batch_spans
        if self._split.drawing or not options.COUNTS_LABELS:
            cost = max(cost, batching.batch_bytes / _BYTES_IN_A_SPAN)
        return cost / (options.batch_size or 1) if self.setup.role.by_row else cost

    def _no_counts(self) -> Array:
        return np.zeros((len(self._split.groups), 3))

    def _sampled(self, units: range, budget: int) -> Array:
        """Return the counts of some units, from one at random of each of many equal stretches."""
        size = min(len(units), max(int(budget / self._unit_cost), 1))
        edges = units.start + np.arange(size + 1) * len(units) // size
        sample = edges[:-1] + below(keys_for(0, edges[:-1]), np.diff(edges))
        return self._counts(sample) * (len(units) / size)

    def _counts(self, units: Array) -> Array:
        """Return the exact counts of some units. A piece of a row counts as its share of one."""
        counts, split, source = self._no_counts(), self._split, self.source
        reader, extent = self.setup.readers[self.number], source.dealer.layout.extent
        for chosen in self._in_portions(units):
            limits = None
            if not self.setup.role.by_row:
                skips = np.where(chosen == self.first.unit, self.first.rows, 0)
                ends = self.end.rows or TO_THE_END
                limits = skips, np.where(chosen == self.end.unit, ends, TO_THE_END)
            with reader.holding(segments_read(reader, source, chosen)[0]):
                rows, _ = source.batch_rows(chosen, limits)
                spans = rows.spans
                sides = (reader.columns.ids[side].lengths(spans.rows) for side in split.columns)
                used = extent.used(*sides)
                tokens, labels = reader.builder.token_counts(rows), _labels(reader.builder, rows)
            places = np.minimum(spans.lengths, used - spans.starts)
            shares = (places - extent.overlap).clip(1) / (used - extent.overlap).clip(1)
            is_given, groups = ~self._is_excluded(spans.rows), split.group_of(spans.rows)
            for column, values in enumerate([shares, tokens, labels]):
                counts[:, column] += np.bincount(groups, values * is_given, len(counts))
        return counts

    def _in_portions(self, units: Array) -> Iterator[Array]:
        """Yield a few units at a time, which read the same windows."""
        cuts = np.arange(0, len(units), max(int(_AT_ONCE / self._unit_cost), 1))
        edges = np.union1d(cuts, [*self.source.window_changes(units), len(units)]).astype(int)
        return (units[low:high] for low, high in pairwise(edges))

    def _is_excluded(self, stored: Array) -> Array:
        is_excluded = np.zeros(len(stored), bool)
        for exclusion in self.exclusions:
            is_excluded |= exclusion.has(stored)
        return is_excluded

    def _of_parts(self, times: Array, sample: Array) -> Array:
        """Return the counts of the split's parts, each of which came so many times.

        The class table has a whole pass's counts by group. A part has its share of the group's rows
        and places, and the sample says how many tokens are labels.
        """
        layout, view = self.source.dealer.layout, self.source.dealer.rows.usable.view
        table, parts, counts = view.classes, view.parts, self._no_counts()
        times = times[self._split.parts.segments.searchsorted(parts.segments)]
        framing = int(layout.extent.whole(*np.zeros((len(view.columns), 1), np.int64))[0])
        sizes = np.column_stack([parts.counts, parts.id_counts() + framing * parts.counts])
        given = sizes.copy()
        for exclusion in self.exclusions:
            stored = view.stored(view.positions_of(exclusion.rows))
            lengths = sum(view.rows.ids[side].lengths(stored) for side in view.columns)
            holding = parts.holding(stored)
            np.subtract.at(given[:, _ROWS], holding, 1)
            np.subtract.at(given[:, _TOKENS], holding, framing + lengths)
        for column, by_class in enumerate(layout.given_of(table)):
            in_pass = np.bincount(table[:, 0], by_class * table[:, -1], len(counts))
            whole = np.bincount(parts.groups, sizes[:, column], len(counts))
            had = np.bincount(parts.groups, given[:, column] * times, len(counts))
            counts[:, column] = in_pass * had / whole.clip(1)
        # A group that the sample lacks is taken to be like the others.
        sample = np.where(sample[:, [_TOKENS]] > 0, sample, sample.sum(axis=0))
        counts[:, _LABELS] = counts[:, _TOKENS] * sample[:, _LABELS] / sample[:, _TOKENS].clip(1)
        return counts


def _labels(builder: Builder, rows: BatchRows) -> Array:
    """Return the labels in each span. Where masks decide them, each row is built."""
    if (labels := builder.label_counts(rows)) is not None:
        return labels
    batches = builder.build(rows, np.bincount(np.arange(len(rows)) // 16))
    return np.concatenate([(batch["labels"] != NO_LOSS).sum(axis=1) for batch in batches])
