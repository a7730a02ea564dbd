"""The geometry of the report's charts. The template turns it into SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corpusmill.formatting import counted
from corpusmill.report.lengths import Lengths, round_step
from corpusmill.report.scores import Distribution, short_number
from loaders.format.columns import Array


@dataclass(frozen=True)
class Box:
    """Coordinates are shares of the plot's area, from its lower left corner."""

    x: float
    y: float
    width: float
    height: float
    title: str
    shade: float = 1
    kind: str = ""  # a class of the style sheet


@dataclass(frozen=True)
class Axis:
    label: str
    ticks: Sequence[tuple[float, str]]


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    boxes: Sequence[Box] = ()
    line: Sequence[tuple[float, float]] = ()


def histogram(column: str, lengths: Lengths) -> Chart:
    bins, (y, top) = len(lengths.counts), _rows_axis(lengths.counts)
    boxes = [
        Box((i + 0.06) / bins, 0, 0.88 / bins, rows / top, _title(rows, lengths.label(i)))
        for i, rows in enumerate(lengths.counts.tolist())
        if rows
    ]
    return Chart(_length_axis(column, lengths), y, boxes)


def score_histogram(found: Distribution) -> Chart:
    bins, (y, top), boxes = len(found.counts), _rows_axis(found.counts), []
    for i, rows in enumerate(found.counts.tolist()):
        failed, others, kept = found.fates(i)
        title = f"{found.label(i)}: {counted(rows, 'row')}, {failed:,} dropped as {found.name}"
        title += f", {kept:,} kept"
        parts = (0, failed, "lost"), (failed, others, "other"), (rows - kept, kept, "")
        boxes += [
            Box((i + 0.06) / bins, base / top, 0.88 / bins, count / top, title, kind=kind)
            for base, count, kind in parts
            if count
        ]
    ticks = [(i / bins, short_number(found.edges[i])) for i in range(0, bins + 1, -(-bins // 4))]
    return Chart(Axis(found.name, ticks), y, boxes)


def heat_map(cells: Array, source: Lengths, target: Lengths) -> Chart:
    """Shades are logarithmic: the few pairs far from the diagonal are the ones to see."""
    (across, up), darkest = cells.shape, math.log(max(int(cells.max()), 2))
    boxes = [
        Box(
            *(i / across, j / up, 1 / across, 1 / up),
            title=_title(int(cells[i, j]), f"{source.label(i)} against {target.label(j)}"),
            shade=0.15 + 0.85 * math.log(cells[i, j]) / darkest,
        )
        for i, j in np.argwhere(cells).tolist()
    ]
    return Chart(_length_axis("source", source), _length_axis("target", target), boxes)


def frequencies(falling: Array) -> Chart:
    """Count against rank, on logarithmic axes."""
    used = int(np.count_nonzero(falling))
    across, up = (math.ceil(math.log10(max(int(n), 10))) for n in (used, falling.max(initial=0)))
    ranks = np.unique(np.geomspace(1, used, 200).round().astype(int)).tolist() if used else []
    line = [(math.log10(rank) / across, math.log10(falling[rank - 1]) / up) for rank in ranks]
    return Chart(_log_axis("rank", across), _log_axis("occurrences", up), line=line)


def _title(rows: int, lengths: str) -> str:
    return f"{lengths} tokens: {counted(rows, 'row')}"


def _rows_axis(counts: Array) -> tuple[Axis, int]:
    """Return the axis, and the number at its top."""
    step = round_step((most := int(counts.max())) / 4)
    top = -(-most // step) * step
    return Axis("rows", [(rows / top, _short(rows)) for rows in range(0, top + 1, step)]), top


def _length_axis(column: str, lengths: Lengths) -> Axis:
    end = len(lengths.counts) * lengths.width
    ticks = [(n / end, _short(n)) for n in range(0, end + 1, round_step(end / 6))]
    return Axis("tokens" if column == "text" else f"{column} tokens", ticks)


def _log_axis(label: str, decades: int) -> Axis:
    return Axis(label, [(power / decades, _short(10**power)) for power in range(decades + 1)])


def _short(number: int) -> str:
    for power, suffix in ((9, "G"), (6, "M"), (3, "k")):
        if number >= 10**power:
            return f"{number / 10**power:g}{suffix}"
    return str(number)
