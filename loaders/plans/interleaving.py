"""Whose turn it is, when sources take turns at given rates.

After any number of turns, each source is within one turn of its share. Its k-th turn may not come
before its share has reached k, nor after it has reached k + 1, and of the turns that may come, the
one with the earliest deadline goes first. That rule forgets how it began once the rarest source
has had a turn, so any stretch is worked out from a little before it, and never from the start.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache, partial
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from loaders.format.columns import Array
from loaders.plans.runs import equal_runs, expand

_BLOCK = 4096  # turns that are worked out at once, at least
_RARE = 2**13  # sources with under one turn in so many take their turns as one
_RARER = 2**16  # and likewise among those. Only then may a source stray by up to half a turn more
_PRECISION = 2**45


def whole_rates(rates: Sequence[Fraction]) -> tuple[int, ...]:
    """Return whole numbers in the same proportions: exactly, unless they would be too long."""
    scale = math.lcm(*(rate.denominator for rate in rates))
    whole = [rate.numerator * (scale // rate.denominator) for rate in rates]
    common = math.gcd(*whole) or 1
    if (total := sum(whole)) // common <= _PRECISION:
        return tuple(rate // common for rate in whole)
    return tuple(rate and max(1, (rate * _PRECISION + total // 2) // total) for rate in whole)


class _Block(NamedTuple):
    before: Array  # [sources]: the turns that each had before the block
    sources: Array  # [turns]
    numbers: Array  # [turns]: how many turns that source had before


class Interleaving:
    def __init__(self, rates: Sequence[int], rare_from: int = _RARE) -> None:
        """Some rate is above 0."""
        self.rates, self._total = tuple(rates), sum(rates)
        least = self._total // max(rare_from, 2 * len(rates))
        rare = [rate if rate < least else 0 for rate in rates]
        common = [rate if rate >= least else 0 for rate in rates]
        memory = self._total // min(filter(None, common)) + 3
        self._size = max(_BLOCK, memory)
        among_rare = Interleaving(rare, _RARER) if any(rare) else None
        self._block = lru_cache(4)(partial(_block, common, among_rare, self._size, memory))

    def at(self, turns: Array) -> tuple[Array, Array]:
        """Return the source of each turn, and how many turns it had before."""
        sources, numbers = np.empty_like(turns), np.empty_like(turns)
        blocks, within = np.divmod(turns, self._size)
        for number, run in equal_runs(blocks) if len(turns) else ():
            block = self._block(number)
            sources[run], numbers[run] = block.sources[within[run]], block.numbers[within[run]]
        return sources, numbers

    def before(self, turn: int) -> Array:
        """Return how many turns each source had before this one."""
        block = self._block(turn // self._size)
        had = np.bincount(block.sources[: turn % self._size], minlength=len(self.rates))
        return block.before + had

    def earliest(self, source: int, count: int) -> int:
        """No fewer turns than these hold `count` of this source's."""
        return max(0, (count - 2) * self._total // self.rates[source])

    def needed(self, source: int, count: int) -> int:
        """Return the fewest turns that hold `count` of this source's."""
        low, high = self.earliest(source, count), (count + 2) * self._total // self.rates[source]
        while low < high:
            middle = (low + high) // 2
            if self.before(middle)[source] >= count:
                high = middle
            else:
                low = middle + 1
        return low


def _block(
    rates: list[int], rare: Interleaving | None, size: int, memory: int, number: int
) -> _Block:
    """`rates` are 0 for the sources that are in `rare`."""
    rare_rate = sum(rare.rates) if rare else 0
    total, count = sum(rates) + rare_rate, len(rates)
    first, end = number * size, (number + 1) * size
    start = max(0, first - memory)

    # The rare sources' turns are evenly spaced, which always leaves the others enough.
    rare_before, rest = divmod(start * rare_rate + total // 2, total)
    rare_counts = rare_before + (rest + np.arange(end - start + 1) * rare_rate) // total
    is_rare = np.diff(rare_counts) > 0

    # Turn k of a source is open from turn (k * total) / rate on. That is rounded to the nearest,
    # unless rare sources need the room that rounding outwards gives.
    had, opens, keys = np.zeros(count, np.int64), [], []
    for source, rate in enumerate(rates):
        if rate:
            had[source] = low = max(0, start * rate // total - 1)
            whole, rest = divmod(low * total - start * rate, rate)
            times = 2 * (rest + np.arange(end * rate // total - low + 3) * total)
            early, late = (0, 2 * rate - 1) if rare else (rate - 1, rate - 1)
            opens.append(whole + (times[:-1] + early) // (2 * rate))
            keys.append((whole + (times[1:] + late) // (2 * rate)) * count + source)
    open_from = np.concatenate(opens)
    order = open_from.argsort(kind="stable")
    # The turns before `start` that are not yet counted are all given at once.
    free = np.flatnonzero(~is_rare)
    earlier = np.full(start - rare_before - int(had.sum()), -1)
    opened = open_from[order].searchsorted(np.concatenate([earlier, free]), "right")
    chosen = np.array(_earliest_first(np.concatenate(keys)[order].tolist(), opened.tolist()))

    skipped = len(earlier) + int(free.searchsorted(first - start))
    had += np.bincount(chosen[:skipped] % count, minlength=count)
    sources, is_rare = np.empty(size, np.int64), is_rare[first - start :]
    sources[~is_rare] = chosen[skipped:] % count
    if rare:
        low, high = rare_counts[[first - start, -1]].tolist()
        had += rare.before(low)
        sources[is_rare] = rare.at(np.arange(low, high))[0]
    counts, numbers = np.bincount(sources, minlength=count), np.empty(size, np.int64)
    numbers[sources.astype(np.min_scalar_type(count)).argsort(kind="stable")] = expand(had, counts)
    return _Block(had, sources, numbers)


def _earliest_first(keys: list[int], opened: list[int]) -> list[int]:
    """Return, for each turn, the least unused key among the first `opened`."""
    waiting: list[int] = []
    chosen, seen = [], 0
    for stop in opened:
        while seen < stop:
            heappush(waiting, keys[seen])
            seen += 1
        chosen.append(heappop(waiting))
    return chosen
