"""A mix's turns from some point on, phase by phase. Within a phase the shares stay the same.

A turn gives one source as many tokens as its mean unit has. Each moves the clock on by the phase's
mean tokens in a turn, so no length is read to know where the run is.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from threading import Lock

import numpy as np

from loaders.format.columns import Array
from loaders.plans.interleaving import Interleaving, whole_rates
from loaders.plans.keys import derive
from loaders.plans.runs import NEVER, equal_runs

Stages = Sequence[tuple[int, Sequence[Fraction]]]  # from 0 tokens on: each source's weight


@dataclass(frozen=True)
class Clock:
    """Where a mix stands. Under the same rates, the interleaving goes on where it was."""

    tokens: float = 0.0  # since the run's start
    rates: str = ""  # a digest of them
    turn: int = 0  # of their interleaving


@dataclass(frozen=True, eq=False)
class Phase:
    first: int  # turn
    end: int
    clock: Clock  # at its first turn
    mean: float  # tokens in a turn
    interleaving: Interleaving | None  # None if no source is left
    had: Array  # [sources]: their turns before the phase, less those before clock.turn

    def had_before(self, turn: int) -> Array:
        if self.interleaving is None:
            return self.had
        return self.had + self.interleaving.before(self.clock.turn + turn - self.first)

    @cached_property
    def had_at_first(self) -> Array:
        return self.had_before(self.first)

    def clock_at(self, turn: int) -> Clock:
        clock, turns = self.clock, turn - self.first
        return Clock(clock.tokens + turns * self.mean, clock.rates, clock.turn + turns)


class Phases:
    """A mix's phases, which are worked out only as far as they are asked for."""

    def __init__(
        self, schedule: Stages, means: Sequence[Fraction], limits: Array, start: Clock
    ) -> None:
        """`means` has each source's mean tokens in a unit, and `limits` the turns it has left."""
        self._schedule, self._means, self.limits = schedule, means, limits
        self._phases, self._lock = [self._phase(0, start, np.zeros_like(limits))], Lock()

    def at(self, turns: Array) -> tuple[Array, Array]:
        """Return the source of each turn, and how many turns it has had before."""
        self.holding(int(turns.max()))
        phases, sources, units = self._phases[:], np.empty_like(turns), np.empty_like(turns)
        numbers = np.searchsorted([phase.end for phase in phases], turns, "right")
        for number, run in equal_runs(numbers):
            phase = phases[number]
            assert phase.interleaving
            found, before = phase.interleaving.at(turns[run] + (phase.clock.turn - phase.first))
            sources[run], units[run] = found, phase.had[found] + before
        return sources, units

    def holding(self, turn: int) -> Phase:
        return self._first_that(lambda phase: turn < phase.end)

    def turn_of(self, source: int, had: int) -> int:
        """Return the turn that a source has after so many. It lies before one that was asked of."""
        phases = self._phases[:]
        phase = phases[bisect_right(phases, had, key=lambda x: x.had_at_first[source]) - 1]
        assert phase.interleaving
        needed = phase.interleaving.needed(source, had + 1 - int(phase.had[source]))
        return phase.first + needed - 1 - phase.clock.turn

    def turn_at(self, tokens: float, at_most: int = NEVER) -> int:
        """Return the turn that is nearest to this time, or else the end of the last source."""
        phase = self._first_that(
            lambda phase: at_most < phase.end or tokens <= phase.clock_at(phase.end).tokens
        )
        turns = round((tokens - phase.clock.tokens) / phase.mean) if phase.mean else 0
        return min(phase.first + max(turns, 0), at_most)

    def drop_outs(self, turn: int) -> Iterator[tuple[int, float]]:
        """Yield the sources that have reached their limit by this turn, and the time of that."""
        self.holding(turn)
        was_spent = self.limits <= 0
        for phase in (phase for phase in self._phases[1:] if phase.first <= turn):
            is_spent = phase.had_at_first >= self.limits
            yield from ((int(n), phase.clock.tokens) for n in np.flatnonzero(is_spent & ~was_spent))
            was_spent = is_spent

    def _first_that(self, holds: Callable[[Phase], bool]) -> Phase:
        """Return the first phase that passes a test, or else the last, which has no end.

        The test must hold of all later phases too.
        """
        if not holds(self._phases[-1]):
            with self._lock:
                while not holds(last := self._phases[-1]) and last.end < NEVER:
                    tokens = last.clock_at(last.end).tokens
                    self._phases.append(
                        self._phase(last.end, Clock(tokens), last.had_before(last.end))
                    )
        phases = self._phases[:]
        return phases[min(bisect_right(phases, False, key=holds), len(phases) - 1)]

    def _phase(self, first: int, clock: Clock, had: Array) -> Phase:
        tokens, points = clock.tokens, [point for point, _ in self._schedule]
        is_left = (had < self.limits).tolist()
        # Half a token, as the clock is a float.
        for number in range(bisect_right(points, tokens + 0.5) - 1, len(points)):
            weights = zip(self._schedule[number][1], self._means, is_left, strict=True)
            rates = whole_rates(
                [w / mean if w and left else Fraction() for w, mean, left in weights]
            )
            if any(rates):
                break
        else:
            return Phase(first, NEVER, Clock(tokens), 0.0, None, had)
        # If a stage's sources have all dropped out, the next one begins early.
        digest = f"{derive(*rates):016x}"
        clock = Clock(float(tokens), digest, clock.turn if digest == clock.rates else 0)
        mean = math.fsum(r * float(m) for r, m in zip(rates, self._means, strict=True)) / sum(rates)
        interleaving, end = Interleaving(rates), NEVER - first + clock.turn
        had = had - interleaving.before(clock.turn)
        if number + 1 < len(points):
            end = clock.turn + max(1, math.ceil((points[number + 1] - tokens - 0.25) / mean))
        limited = np.flatnonzero((self.limits < NEVER) & (np.array(rates) > 0)).tolist()
        counts = [(source, int(self.limits[source] - had[source])) for source in limited]
        for source, count in sorted(counts, key=lambda limit: interleaving.earliest(*limit)):
            if interleaving.earliest(source, count) < end:
                end = min(end, interleaving.needed(source, count))
        return Phase(first, min(first + end - clock.turn, NEVER), clock, mean, interleaving, had)
