"""A score's distribution in one group, and the rows on both sides of its thresholds."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from corpusmill.formatting import setting
from corpusmill.report.runs import JudgedRun
from corpusmill.report.shown import ShownRow
from corpusmill.store.record import keep_conditions
from loaders.format.columns import Array
from loaders.format.manifest import Group
from loaders.format.schema import Schema

BINS = 20
PERCENTILES = 1, 5, 25, 50, 75, 95, 99
SAMPLE = 1 << 20  # evenly spaced rows give the percentiles

# By corpus and name: a condition of `clean.keep` as the config spells it, or {} for none.
Conditions = Mapping[str, Mapping[str, Mapping[str, Any]]]


@dataclass(frozen=True)
class Threshold:
    """The rows nearest to it, by rising value."""

    is_lower: bool
    below: list[ShownRow]
    above: list[ShownRow]


@dataclass(frozen=True)
class Distribution:
    """The first and the last bin also hold all that lies beyond them."""

    name: str
    group: Group
    condition: str
    rows: int
    nulls: int
    percentiles: dict[int, float]
    edges: Array  # float64 [bins + 1]
    counts: Array  # int64 [bins]
    failed: Array  # int64 [bins]: those of `counts` that were dropped under this name
    kept: Array  # int64 [bins]: those that no rule dropped
    thresholds: list[Threshold]

    def fates(self, bin: int) -> tuple[int, int, int]:
        """The rows that were dropped under this name, dropped otherwise, and kept."""
        rows, failed, kept = (int(x[bin]) for x in (self.counts, self.failed, self.kept))
        return failed, rows - failed - kept, kept

    def label(self, bin: int) -> str:
        low, high = map(short_number, self.edges[bin : bin + 2])
        if len(self.counts) == 1:
            return "any"
        if bin + 1 == len(self.counts):
            return f"from {low}"
        return f"{low} to {high}" if bin else f"below {high}"


def short_number(value: float) -> str:
    return f"{value + 0.0:,.12g}"


def rounded(value: float) -> str:
    """Return the value to four digits, but with all of those before the point."""
    return short_number(round(value) if abs(value) >= 1000 else float(f"{value:.4g}"))


def numeric_conditions(recipe: Mapping[str, Any], schema: Schema) -> Conditions:
    """Return the conditions of a recipe as JSON, for each field or score that is not text."""
    names = [name for name, field in schema.of_kind("field").items() if field.type != "text"]
    found = {}
    for corpus in recipe["corpora"]:
        conditions = keep_conditions(recipe, corpus)
        found[corpus] = {name: conditions.get(name, {}) for name in names}
    return found


def distributions(
    runs: Iterable[JudgedRun], conditions: Conditions, nearest: int
) -> Iterator[Distribution]:
    """Yield one for each name in `conditions` and each group that has a finite value of it."""
    by_group: dict[Group, list[JudgedRun]] = {}
    for run in runs:
        by_group.setdefault(run.group, []).append(run)
    for group, of_group in by_group.items():
        for name, condition in conditions[group.corpus].items():
            if found := _distribution(of_group, name, condition, nearest):
                yield found


def _distribution(
    runs: Sequence[JudgedRun], name: str, condition: Mapping[str, Any], nearest: int
) -> Distribution | None:
    rows = sum(map(len, runs))
    step = max(rows // SAMPLE, 1)
    sample = np.concatenate([run.numbers(name)[::step].copy() for run in runs])
    if not len(sample := sample[np.isfinite(sample)]):
        return None
    percentiles = np.percentile(sample, PERCENTILES, method="nearest").tolist()
    edges = _edges(percentiles[0], percentiles[-1], bool((sample % 1 == 0).all()))
    counts, failed, kept = np.zeros((3, len(edges) - 1), np.int64)
    least, most = condition.get("min"), condition.get("max")
    has_top = condition.get("top") is not None
    too_low, lowest, highest, too_high = (_Lowest(nearest) for _ in range(4))
    for run in runs:
        values, (codes, reasons) = run.numbers(name), run.verdicts()
        known, fails = ~np.isnan(values), np.array([why == name for why in reasons])[codes]
        bins = edges[1:-1].searchsorted(values, "right")
        counts += np.bincount(bins[known], minlength=len(counts))
        failed += np.bincount(bins[known & fails], minlength=len(counts))
        kept += np.bincount(bins[known & (codes == 0)], minlength=len(counts))
        is_high = values > (math.inf if most is None else most)
        if has_top or least is not None:
            too_low.add(run, -values, fails & known & (~is_high if has_top else values < least))
            lowest.add(run, values, codes == 0)
        if most is not None:
            highest.add(run, -values, codes == 0)
            too_high.add(run, values, fails & is_high)
    thresholds = [
        Threshold(is_lower, below.shown()[::-1], above.shown())
        for is_lower, below, above in ((True, too_low, lowest), (False, highest, too_high))
        if below.found or above.found
    ]
    spelt = ", ".join(f"{key}: {setting(x)}" for key, x in condition.items() if x is not None)
    return Distribution(
        name=name,
        group=runs[0].group,
        condition=spelt,
        rows=rows,
        nulls=rows - int(counts.sum()),
        percentiles=dict(zip(PERCENTILES, percentiles, strict=True)),
        edges=edges,
        counts=counts,
        failed=failed,
        kept=kept,
        thresholds=thresholds,
    )


def _edges(low: float, high: float, is_whole: bool) -> Array:
    """Round numbers, from below `low` to above `high`."""
    # Far from 0, a narrower bin would be lost in rounding.
    least = max(high / BINS - low / BINS, max(abs(low), abs(high)) / 1e9, float(is_whole), 1e-100)
    power = math.floor(math.log10(least))
    digit = next(digit for digit in (1, 2, 5, 10) if digit * 10.0**power >= least)
    first, last = (math.floor(value / (digit * 10.0**power)) for value in (low, high))
    return np.array([float(f"{n * digit}e{power}") for n in range(first, last + 2)])


class _Lowest:
    """The rows with the lowest keys so far."""

    def __init__(self, count: int) -> None:
        self._count = count
        self.found: list[tuple[float, JudgedRun, int]] = []

    def add(self, run: JudgedRun, keys: Array, among: Array) -> None:
        rows = np.flatnonzero(among)
        if len(rows) > self._count:
            rows = np.sort(rows[np.argpartition(keys[rows], self._count)[: self._count]])
        self.found += [(keys[row], run, row) for row in rows.tolist()]
        self.found = sorted(self.found, key=lambda found: found[0])[: self._count]

    def shown(self) -> list[ShownRow]:
        return [run.shown(row) for _, run, row in self.found]
