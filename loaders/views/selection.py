"""Which stored rows a view holds, and in what order. No torch here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from blake3 import blake3

from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.manifest import Group


@dataclass(frozen=True)
class Ranges:
    """Rows as ranges end to end, which is all that slices and select() can make of a split."""

    ranges: tuple[range, ...]  # none is empty

    @classmethod
    def of(cls, ranges: Iterable[range]) -> "Ranges":
        joined: list[range] = []
        for run in filter(None, ranges):
            run = range(run[0], run[0] + 1) if len(run) == 1 else run
            if joined and joined[-1].step == run.step == 1 and joined[-1].stop == run.start:
                run = range(joined.pop().start, run.stop)
            joined.append(run)
        return cls(tuple(joined))

    def __reduce__(self) -> tuple[object, ...]:
        return Ranges, (self.ranges,)

    def __len__(self) -> int:
        return int(self._table[0][-1])

    @cached_property
    def _table(self) -> tuple[Array, Array, Array]:
        """Each range's first position (and the end of the last), first row and step."""
        firsts = np.cumsum([0, *map(len, self.ranges)], dtype=np.int64)
        starts = np.array([run.start for run in self.ranges], np.int64)
        return firsts, starts, np.array([run.step for run in self.ranges], np.int64)

    @cached_property
    def spans(self) -> tuple[range, ...] | None:
        unit = all(run.step == 1 for run in self.ranges)
        ascending = all(a.stop <= b.start for a, b in pairwise(self.ranges))
        return self.ranges if unit and ascending else None

    def stored(self, positions: Array) -> Array:
        if self.spans and len(self.spans) == 1:
            return positions + self.spans[0].start
        firsts, starts, steps = self._table
        run = firsts.searchsorted(positions, "right") - 1
        rows: Array = starts[run] + (positions - firsts[run]) * steps[run]
        return rows

    def sliced(self, part: slice) -> "Ranges":
        wanted = range(len(self))[part]
        pieces = []
        for first, run in zip(self._table[0].tolist(), self.ranges, strict=False):
            if inside := _between(wanted, first, first + len(run)):
                start, step = run[inside[0] - first], run.step * inside.step
                pieces.append(range(start, start + len(inside) * step, step))
        return Ranges.of(pieces if wanted.step > 0 else pieces[::-1])

    def within(self, spans: tuple[range, ...]) -> "Ranges":
        return Ranges.of(
            _between(run, span.start, span.stop)
            for run in self.ranges
            for span in (spans if run.step > 0 else spans[::-1])
        )


@dataclass(frozen=True, eq=False)
class Listed:
    """Any rows in any order, with repeats if the user asked for them."""

    rows: Array  # int64
    spans = None

    def __len__(self) -> int:
        return len(self.rows)

    def stored(self, positions: Array) -> Array:
        return self.rows[positions]

    def sliced(self, part: slice) -> "Listed":
        return Listed(self.rows[part])

    def within(self, spans: tuple[range, ...]) -> "Listed":
        edges = np.array([edge for span in spans for edge in (span.start, span.stop)], np.int64)
        return Listed(self.rows[edges.searchsorted(self.rows, "right") % 2 == 1])


Selection = Ranges | Listed


def selection_digest(selection: Selection) -> str:
    """Hash the runs of consecutive rows, so that it does not matter how they were chosen."""
    if selection.spans is not None:
        runs = np.array([(span[0], span[-1]) for span in selection.spans])
    else:
        rows = selection.stored(np.arange(len(selection)))
        starts = np.diff(rows, prepend=-2) != 1
        runs = np.column_stack([rows[starts], rows[np.roll(starts, -1)]])
    return blake3(runs.astype("<i8").tobytes()).hexdigest()


def fitting_groups(
    groups: Sequence[Group], pair: Sequence[str] | None, corpus: str | None
) -> list[int]:
    numbers = [
        number
        for number, group in enumerate(groups)
        if (pair is None or tuple(pair) == group.langs[:2]) and corpus in (None, group.corpus)
    ]
    if not numbers:
        raise InputError(f"Nothing has {pair=}, {corpus=}. Choose from: {choices(groups)}.")
    return numbers


def chosen_groups(groups: Sequence[Group], pair: Any, corpus: Any) -> list[int]:
    """Return `fitting_groups` for lists of pairs and corpora. Each entry must fit some group."""
    is_one_pair = pair is None or isinstance(pair, str) or any(isinstance(x, str) for x in pair)
    pairs = [pair] if is_one_pair else list(pair)
    corpora = [corpus] if corpus is None or isinstance(corpus, str) else list(corpus)
    of_pairs = {n for one in pairs for n in fitting_groups(groups, one, None)}
    of_corpora = {n for one in corpora for n in fitting_groups(groups, None, one)}
    if not (numbers := sorted(of_pairs & of_corpora)):
        raise InputError(f"Nothing has {pair=}, {corpus=}. Choose from: {choices(groups)}.")
    return numbers


def choices(groups: Sequence[Group]) -> str:
    return "; ".join(f"pair={group.langs[:2]}, corpus={group.corpus!r}" for group in groups)


def _between(run: range, low: int, high: int) -> range:
    """Return the members of `run` from `low` up to but not including `high`, in its own order."""
    edges = (low, high) if run.step > 0 else (high - 1, low - 1)
    first, last = (len(range(run.start, edge, run.step)) for edge in edges)
    return run[first:last]
