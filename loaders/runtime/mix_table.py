"""The table that `repr(mix)` prints. It goes by stored tokens, as a mix knows of no loader."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from loaders.format.schema import SOURCE
from loaders.plans.phases import Stages
from loaders.plans.runs import expand
from loaders.split import Split

_NEARLY = 1 - 1e-9  # a sum of floats that comes this near to a limit has reached it
_SAMPLED_ROWS = 4096  # of a source, whose labels are counted


class _SteadyShares(NamedTuple):
    """A stretch of the mix's tokens in which no share changes. Each list is by source."""

    start: float
    end: float
    given: list[float]  # the tokens that each source gives in it
    had: list[float]  # those that each has given by its end


class MixTable:
    def __init__(
        self,
        sources: Mapping[str, Split],
        max_epochs: Mapping[str, float],
        epoch_tokens: int | None,
    ) -> None:
        self._sources = sources
        self._max_epochs = [max_epochs.get(name, math.inf) for name in sources]
        self.tokens = [_stored_tokens(split) for split in sources.values()]
        self._epoch_tokens = epoch_tokens or sum(self.tokens)

    def sizes_in(self, unit: str) -> list[int]:
        """Return each source's size in the unit of the mix's weights."""
        return [_stored_size(split, unit) for split in self._sources.values()]

    def lines(self, stages: Stages) -> Iterator[str]:
        width = max(6, *map(len, self._sources))
        yield f"Mix of {len(self._sources)} sources, {self._epoch_tokens:,} tokens in an epoch"
        for stretch in self._stretches(stages):
            yield f"From {stretch.start:,.0f} to {stretch.end:,.0f} tokens:"
            yield f"  {'source':{width}} {'has':>18} {'gives':>18}  share  epochs by then"
            for number, name in enumerate(self._sources):
                yield f"  {name:{width}} {self._figures(number, stretch)}"
            if stretch.end >= max(self._epoch_tokens, stages[-1][0]):
                return
        yield "Then it ends, as every source with a weight has had its max_epochs."

    def _figures(self, source: int, stretch: _SteadyShares) -> str:
        size, given = self.tokens[source], stretch.given[source]
        epochs = stretch.had[source] / size if size else 0
        share = given / (stretch.end - stretch.start)
        figures = f"{size:18,} {given:18,.0f} {share:6.1%}  {epochs:.2f}"
        if given and epochs > self._max_epochs[source] * _NEARLY:
            return f"{figures}, its max_epochs"
        return figures

    def _stretches(self, stages: Stages) -> Iterator[_SteadyShares]:
        """Yield a stretch for each stage, and another whenever a source drops out."""
        limits = [most * size for most, size in zip(self._max_epochs, self.tokens, strict=True)]
        # The last stage is shown to the end of the epoch in which it starts.
        last_epoch = stages[-1][0] // max(self._epoch_tokens, 1)
        ends = [point for point, _ in stages[1:]] + [(last_epoch + 1) * self._epoch_tokens]
        now, had = 0.0, [0.0] * len(limits)
        for (_, weights), end in zip(stages, ends, strict=True):
            while now < end:
                left = [
                    limit - so_far if so_far < limit * _NEARLY else 0
                    for limit, so_far in zip(limits, had, strict=True)
                ]
                shares = [float(w) if room else 0 for w, room in zip(weights, left, strict=True)]
                if not (total := sum(shares)):
                    break  # the stage's sources have all dropped out, so the next one begins early
                lasts = (room * total / s for room, s in zip(left, shares, strict=True) if s)
                drop_out = now + min(lasts)
                stop = end if drop_out > end * _NEARLY else drop_out
                given = [(stop - now) * share / total for share in shares]
                had = [before + more for before, more in zip(had, given, strict=True)]
                yield _SteadyShares(now, stop, given, had)
                now = stop


def _stored_tokens(split: Split) -> int:
    return int(split.classes[:, 1:-1].clip(0).sum(axis=1) @ split.classes[:, -1])


def _stored_size(split: Split, unit: str) -> int:
    """Return a source's size in this unit. Its labels are taken from its first rows."""
    if unit == "rows":
        return len(split)
    if unit == "tokens" or not len(split):
        return _stored_tokens(split)
    if not split.rows.spans:
        is_learnt = np.array(split.rows.schema.roles) != SOURCE
        return int(split.classes[:, 1:-1][:, is_learnt].sum(axis=1) @ split.classes[:, -1])
    stored, labels = split.stored(np.arange(min(len(split), _SAMPLED_ROWS))), 0
    for spans in split.rows.spans.values():
        values, starts, lengths = spans.gather(stored)
        edges = values[expand(starts, lengths)].astype(np.int64)
        labels += int((edges[1::2] - edges[::2]).sum())
    tokens = sum(int(split.rows.ids[side].lengths(stored).sum()) for side in split.columns)
    return round(labels / tokens * _stored_tokens(split))
