"""The schedule of a mix: its sources take turns in given shares, and an epoch is some tokens."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from loaders.format.columns import Array
from loaders.plans.pace import Pace
from loaders.plans.phases import Clock, Phases, Stages
from loaders.plans.runs import NEVER, expand, indices_by_value
from loaders.plans.schedule import Schedule
from loaders.plans.source import Source

_BLOCK = 4096  # turns whose units are worked out at once


class _Block(NamedTuple):
    """The units of some turns."""

    before: Array  # [sources]: the units that each gave before the block
    first: int  # entry
    turns: Array  # [entries + 1]: the turn of each, and then the block's end
    sources: Array  # [entries]
    units: Array  # [entries]
    is_last: bool  # all sources drop out within it


class MixOrder:
    """A mix from its start or its last change, without end. Entries and turns count from there.

    `stages` are in shares of tokens. `limits` has the units that each source may give, and is 0
    for one without a weight.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        stages: Stages,
        limits: Sequence[int],
        counts_rows: bool,
        start: Clock,
    ) -> None:
        self.sources = sources
        means, most_turns = [Fraction()] * len(sources), np.zeros(len(sources), np.int64)
        unsteady = {}
        for number in np.flatnonzero(limits).tolist():
            whole, pace = sources[number].later, Pace(sources[number], counts_rows)
            means[number] = Fraction(whole.tokens, len(whole))
            most_turns[number] = pace.turns_for(limits[number])
            if not pace.is_steady:
                unsteady[number] = pace, limits[number]
        self.phases, self._unsteady = Phases(stages, means, most_turns, start), unsteady
        self._block = lru_cache(4)(partial(_block, self.phases, unsteady))
        self._last_block = 0

    def entry_of(self, turn: int) -> int:
        """Return the first entry of this turn or a later one."""
        if not self._unsteady:
            return turn
        return int(_units_before(self.phases, self._unsteady, turn).sum())

    def turn_of(self, entry: int) -> int:
        if not self._unsteady:
            return entry
        block = self._block_of(entry)
        return int(block.turns[min(entry - block.first, len(block.sources))])

    def units_before(self, entry: int) -> Array:
        if not self._unsteady:
            return self.phases.holding(entry).had_before(entry)
        block = self._block_of(entry)
        had = np.bincount(block.sources[: entry - block.first], minlength=len(self.sources))
        return block.before + had

    def at(self, entries: Array) -> tuple[Array, Array]:
        if not self._unsteady:
            return self.phases.at(entries)
        sources, units, order = np.empty_like(entries), np.empty_like(entries), entries.argsort()
        ascending, done = entries[order], 0
        while done < len(entries):
            block = self._block_of(int(ascending[done]))
            end = int(ascending.searchsorted(block.first + len(block.sources)))
            indices, within = order[done:end], ascending[done:end] - block.first
            sources[indices], units[indices], done = block.sources[within], block.units[within], end
        return sources, units

    def entries_of(self, source: int, units: Array) -> Array:
        """Return the entry of each of these units of a source, which ascend."""
        entries, done = np.empty_like(units), 0
        while done < len(units):
            had = int(units[done])  # the source's turns before the one that gives this unit
            if source in self._unsteady:
                had = self._unsteady[source][0].turns_for(had + 1) - 1
            block = self._block(self.phases.turn_of(source, had) // _BLOCK)
            ours, before = np.flatnonzero(block.sources == source), block.before[source]
            end = int(units.searchsorted(before + len(ours)))
            assert end > done
            entries[done:end], done = block.first + ours[units[done:end] - before], end
        return entries

    def _block_of(self, entry: int) -> _Block:
        """Search from the last block, by the guess that a turn gives one unit, and then by half."""
        low, high, number, tries = 0, NEVER, self._last_block, 0
        while True:
            block, tries = self._block(number), tries + 1
            if entry < block.first:
                high = number - 1
            elif entry >= block.first + len(block.sources) and not block.is_last:
                low = number + 1
            else:
                self._last_block = number
                return block
            guess = min(max(number + (entry - block.first) // _BLOCK, low), high)
            number = guess if high == NEVER or tries < 3 else (low + high) // 2


_Unsteady = dict[int, tuple[Pace, int]]  # by source: its pace, and its limit in units


def _units_before(phases: Phases, unsteady: _Unsteady, turn: int) -> Array:
    units = phases.holding(turn).had_before(turn).copy()
    for source, (pace, limit) in unsteady.items():
        units[source] = min(pace.units(units[source : source + 1])[0], limit)
    return units


def _block(phases: Phases, unsteady: _Unsteady, number: int) -> _Block:
    end = phases.turn_at(NEVER, (number + 1) * _BLOCK)
    turns = np.arange(min(number * _BLOCK, end), end)
    sources, firsts = phases.at(turns) if len(turns) else (turns, turns)
    counts = np.ones_like(turns)
    for source, indices in indices_by_value(sources):
        if source in unsteady:
            pace, limit = unsteady[source]
            had = firsts[indices[0]] + np.arange(len(indices) + 1)
            edges = np.minimum(pace.units(had), limit)
            firsts[indices], counts[indices] = edges[:-1], np.diff(edges)
    before = _units_before(phases, unsteady, min(number * _BLOCK, end))
    return _Block(
        before,
        int(before.sum()),
        np.append(turns.repeat(counts), end),
        sources.repeat(counts),
        expand(firsts, counts),
        is_last=len(turns) < _BLOCK,
    )


class Shares(Schedule):
    """One epoch of a mix: its turns from `first_turn` up to the time `end`, in tokens."""

    def __init__(self, order: MixOrder, first_turn: int, start: float, end: float) -> None:
        self.sources, self._order = order.sources, order
        self._first_turn, self._first = first_turn, order.entry_of(first_turn)
        self._start, self._end = start, end

    def count_up_to(self, wanted: int) -> int:
        asked = self._first_turn + wanted
        while True:
            asked = min(2 * asked - self._first_turn + 1, NEVER)
            end = self._order.phases.turn_at(self._end, asked)
            entries = max(self._order.entry_of(end) - self._first, 0)
            if entries >= wanted or end < asked:
                return entries

    def at(self, entries: Array) -> tuple[Array, Array]:
        return self._order.at(self._first + entries)

    def next_units(self, entry: int) -> tuple[Array, Array]:
        units = self._order.units_before(self._first + entry)
        return units, np.zeros_like(units)

    def entries_of(self, source: int, units: Array) -> Array:
        return self._order.entries_of(source, units) - self._first

    def clock(self, entry: int) -> tuple[Clock, float]:
        """Return the clock at an entry, and the tokens that the epoch has had by then."""
        turn = self._turn_of(entry)
        phase = self._order.phases.holding(turn)
        clock = phase.clock_at(turn)
        # A mix that ran out has ended its epoch early, and owes the next one nothing.
        in_epoch = clock.tokens - self._start
        return clock, in_epoch if phase.interleaving else max(in_epoch, 0.0)

    def drop_outs(self, entry: int) -> Iterator[tuple[int, float]]:
        """Yield the sources that have reached their limit by this entry, and the time of that."""
        return self._order.phases.drop_outs(self._turn_of(entry))

    def phase_at(self, entry: int) -> int:
        """Return the first turn of the phase that an entry is in."""
        return self._order.phases.holding(self._turn_of(entry)).first

    def runs_out(self) -> bool:
        """Return whether all sources drop out before the epoch's end."""
        phases = self._order.phases
        return phases.holding(phases.turn_at(self._end)).interleaving is None

    def _turn_of(self, entry: int) -> int:
        return self._order.turn_of(self._first + entry) if entry else self._first_turn
