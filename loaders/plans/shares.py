"""The schedule of a mix: its sources take turns in given shares, and an epoch is some tokens."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from loaders.format.columns import Array
from loaders.plans.pace import Pace
from loaders.plans.phases import Clock, Phases, Stages
from loaders.plans.runs import NEVER, expand, places_by_value
from loaders.plans.schedule import Schedule
from loaders.plans.source import Source

_BLOCK = 4096  # turns whose units are worked out at once


class _Block(NamedTuple):
    """The units of some turns."""

    before: Array  # [sources]: the units that each gave before the block
    first: int  # slot
    turns: Array  # [slots + 1]: the turn of each, and then the block's end
    sources: Array  # [slots]
    units: Array  # [slots]
    is_last: bool  # all sources drop out within it


class Turns:
    """A mix from its start or its last change, without end. Slots and turns count from there.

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

    def slot_of(self, turn: int) -> int:
        """Return the first slot of this turn or a later one."""
        if not self._unsteady:
            return turn
        return int(_units_before(self.phases, self._unsteady, turn).sum())

    def turn_of(self, slot: int) -> int:
        if not self._unsteady:
            return slot
        block = self._block_of(slot)
        return int(block.turns[min(slot - block.first, len(block.sources))])

    def units_before(self, slot: int) -> Array:
        if not self._unsteady:
            return self.phases.holding(slot).had_before(slot)
        block = self._block_of(slot)
        had = np.bincount(block.sources[: slot - block.first], minlength=len(self.sources))
        return block.before + had

    def at(self, slots: Array) -> tuple[Array, Array]:
        if not self._unsteady:
            return self.phases.at(slots)
        sources, units, order = np.empty_like(slots), np.empty_like(slots), slots.argsort()
        ascending, done = slots[order], 0
        while done < len(slots):
            block = self._block_of(int(ascending[done]))
            end = int(ascending.searchsorted(block.first + len(block.sources)))
            places, within = order[done:end], ascending[done:end] - block.first
            sources[places], units[places], done = block.sources[within], block.units[within], end
        return sources, units

    def _block_of(self, slot: int) -> _Block:
        """Search from the last block, by the guess that a turn gives one unit, and then by half."""
        low, high, number, tries = 0, NEVER, self._last_block, 0
        while True:
            block, tries = self._block(number), tries + 1
            if slot < block.first:
                high = number - 1
            elif slot >= block.first + len(block.sources) and not block.is_last:
                low = number + 1
            else:
                self._last_block = number
                return block
            guess = min(max(number + (slot - block.first) // _BLOCK, low), high)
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
    for source, places in places_by_value(sources):
        if source in unsteady:
            pace, limit = unsteady[source]
            had = firsts[places[0]] + np.arange(len(places) + 1)
            edges = np.minimum(pace.units(had), limit)
            firsts[places], counts[places] = edges[:-1], np.diff(edges)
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

    def __init__(self, turns: Turns, first_turn: int, start: float, end: float) -> None:
        self.sources, self._turns = turns.sources, turns
        self._first_turn, self._first = first_turn, turns.slot_of(first_turn)
        self._start, self._end = start, end

    def count_up_to(self, wanted: int) -> int:
        asked = self._first_turn + wanted
        while True:
            asked = min(2 * asked - self._first_turn + 1, NEVER)
            end = self._turns.phases.turn_at(self._end, asked)
            slots = max(self._turns.slot_of(end) - self._first, 0)
            if slots >= wanted or end < asked:
                return slots

    def at(self, slots: Array) -> tuple[Array, Array]:
        return self._turns.at(self._first + slots)

    def next_units(self, slot: int) -> tuple[Array, Array]:
        units = self._turns.units_before(self._first + slot)
        return units, np.zeros_like(units)

    def clock(self, slot: int) -> tuple[Clock, float]:
        """Return the clock at a slot, and the tokens that the epoch has had by then."""
        turn = self._turn_of(slot)
        phase = self._turns.phases.holding(turn)
        clock = phase.clock_at(turn)
        # A mix that ran out has ended its epoch early, and owes the next one nothing.
        in_epoch = clock.tokens - self._start
        return clock, in_epoch if phase.interleaving else max(in_epoch, 0.0)

    def drop_outs(self, slot: int) -> Iterator[tuple[int, float]]:
        """Yield the sources that have reached their limit by this slot, and the time of that."""
        return self._turns.phases.drop_outs(self._turn_of(slot))

    def phase_at(self, slot: int) -> int:
        """Return the first turn of the phase that a slot is in."""
        return self._turns.phases.holding(self._turn_of(slot)).first

    def runs_out(self) -> bool:
        """Return whether all sources drop out before the epoch's end."""
        phases = self._turns.phases
        return phases.holding(phases.turn_at(self._end)).interleaving is None

    def _turn_of(self, slot: int) -> int:
        return self._turns.turn_of(self._first + slot) if slot else self._first_turn
