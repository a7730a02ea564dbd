"""`corpusmill preview`: what the rules would do, shown on a sample."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from corpusmill.cleaning.verdicts import KEPT
from corpusmill.config.recipe import Recipe
from corpusmill.formatting import counted, indented, percent, table
from corpusmill.planning.freeze import Project
from corpusmill.preview.judging import Preview, SampledRun, previewed
from corpusmill.preview.sampling import GroupSample
from corpusmill.report.edit_examples import change_lines
from corpusmill.report.scores import Distribution, distributions, numeric_conditions, rounded
from corpusmill.report.shown import ShownRow, row_lines
from corpusmill.report.summary import edit_line
from corpusmill.rules.base import TokenRule
from corpusmill.rules.reasons import explanation, in_order
from corpusmill.system import find_room_for_caches
from loaders.format.manifest import Group

_BAR = 40  # characters


def preview(config: Path, datasets: Sequence[str], rows: int, limit: int) -> Iterator[str]:
    project = Project.open(config)
    find_room_for_caches(project.work)
    for number, name in enumerate(project.named(datasets)):
        if number:
            yield ""
        with previewed(project, name, rows) as found:
            lines = list(_dataset(found, limit))
        yield from lines


def _dataset(found: Preview, limit: int) -> Iterator[str]:
    recipe = found.recipe
    if not found.samples:
        yield f"{recipe.name} has no split `train`, and only that is cleaned."
    conditions = numeric_conditions(
        recipe.model_dump(mode="json", by_alias=True), recipe.row_schema
    )
    for number, (group, sample) in enumerate(found.samples.items()):
        runs = [run for run in found.runs if run.group == group]
        if number:
            yield ""
        yield _heading(recipe, group, sample, sum(map(len, runs)))
        counts = [run.edit_counts() for run in runs]
        for edit in recipe.dataset.edit.chain:
            rows = sum(x.rows.get(edit.key, 0) for x in counts)
            size = sum(x.bytes.get(edit.key, 0) for x in counts)
            yield f"  {edit_line(edit.key, rows, size)}"
        yield from _reasons(runs, limit)
        for edit in recipe.dataset.edit.chain:
            if changes := list(islice((x for run in runs for x in run.changes(edit.key)), limit)):
                yield from ("", f"edit.{edit.key}: lines that went (-) and came (+)")
                yield from change_lines(changes)
        for distribution in distributions(runs, conditions, limit):
            yield from _distribution(distribution)
    yield from _notes(found)


def _heading(recipe: Recipe, group: Group, sample: GroupSample, rows: int) -> str:
    title = f"{recipe.name}: {group.corpus} {'-'.join(group.languages)}"
    if sample.is_whole:
        return f"{title}, all {counted(rows, 'row')} of train"
    where = "in train"
    if sample.places:
        where = "that start train" if sample.places == 1 else f"read at {sample.places} places"
    return f"{title}, {counted(rows, 'row')} of the {sample.read:,} {where}"


def _reasons(runs: list[SampledRun], limit: int) -> Iterator[str]:
    counts = Counter[str]()
    for run in runs:
        codes, reasons = run.verdicts()
        found = np.bincount(codes, minlength=len(reasons)).tolist()
        counts.update(dict(zip(reasons, found, strict=True)))
    order = in_order(why for why in +counts if why != KEPT)
    shares = {why: percent(counts[why] / max(counts.total(), 1)) for why in (*order, KEPT)}
    yield from indented(table([[why, counts[why], x.rjust(7)] for why, x in shares.items()]))
    for why in order if limit else ():
        yield from ("", f"{why}: {counted(counts[why], 'row')}. {explanation(why)}")
        places = ((run, row) for run in runs for row in run.dropped_as(why).tolist())
        for run, row in islice(islice(places, 0, None, max(counts[why] // limit, 1)), limit):
            yield from row_lines(run.shown(row))


def _distribution(found: Distribution) -> Iterator[str]:
    nulls = f", and null in {counted(found.nulls, 'row')}" if found.nulls else ""
    yield from ("", f"Values of {found.name} ({found.condition or 'no condition'}){nulls}")
    yield "  percentiles  " + "  ".join(f"{n}%: {rounded(x)}" for n, x in found.percentiles.items())
    unit, lines = int(found.counts.max()) / _BAR, list[list[str | int]]()
    for bin, rows in enumerate(found.counts.tolist()):
        bars = (x * math.ceil(n / unit) for x, n in zip("x-#", found.fates(bin), strict=True))
        lines.append([found.label(bin), rows, "".join(bars)])
    yield from indented(table(lines))
    yield f"  x dropped as {found.name}   - dropped by another rule   # kept"
    for edge in found.thresholds:
        which = "lower" if edge.is_lower else "upper"
        below, above = ("Dropped", "Kept") if edge.is_lower else ("Kept", "Dropped")
        yield from _nearest(f"{below}, just below the {which} threshold", edge.below)
        yield from _nearest(f"{above}, just above the {which} threshold", edge.above)


def _nearest(heading: str, rows: list[ShownRow]) -> Iterator[str]:
    if rows:
        yield from ("", f"  {heading}")
        yield from indented(line for row in rows for line in row_lines(row))


def _notes(found: Preview) -> Iterator[str]:
    dataset, notes = found.recipe.dataset, list[str]()
    is_part = not all(sample.is_whole for sample in found.samples.values())
    rules = dataset.rules()
    if is_part:
        notes += dict.fromkeys(rule.note_on_samples for rule in rules if rule.note_on_samples)
    if any(isinstance(rule, TokenRule) and rule.key for rule in rules):
        notes.append("`filter` counts tokens, so only a build applies it.")
    notes += (f"warning: {warning}" for warning in found.warnings)
    if notes:
        yield from ("", *notes)
