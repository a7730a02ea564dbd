"""A mix in one period of a run: its shares, its clock, and its sources' limits."""

from collections.abc import Sequence

import numpy as np

from loaders.errors import InputError
from loaders.plans.passes import Pass
from loaders.plans.phases import Clock
from loaders.plans.runs import NEVER
from loaders.plans.shares import MixOrder, Shares
from loaders.plans.source import Source
from loaders.runtime.notices import warn
from loaders.runtime.setup import Setup
from loaders.runtime.state import Period

_SAMPLED_ROWS = 16_384  # of a source, whose labels are counted


class Mixing:
    """A mix's schedules in one period, which begins in `epoch`, where `before` ended."""

    def __init__(
        self, setup: Setup, sources: Sequence[Source], epoch: int, before: Period | None
    ) -> None:
        assert setup.mix
        self._setup, self._sources, self._epoch, self._before = setup, sources, epoch, before
        settings = setup.mix.settings()
        self.max_epochs: dict[str, float] = settings["max_epochs"]
        self._told: set[int] = set()  # the sources whose dropping out has been warned of
        self._phase = -1  # the last that was looked at for that

        # A source without a weight is measured only if it adds to the length of an epoch.
        tokens, sizes = [0] * len(sources), [0] * len(sources)
        for number, source in enumerate(sources):
            if (setup.used[number] or not settings["tokens"]) and source.later.tokens:
                tokens[number] = source.later.tokens
                sizes[number] = self._size(number, settings["unit"])
        stages = setup.mix.stages(tokens, sizes)
        limits = [0] * len(sources)
        for number, name in enumerate(setup.names):
            if any(weights[number] for _, weights in stages):
                limits[number] = self._limit(name, sources[number])
        self._tokens: int = settings["tokens"] or sum(tokens)  # in an epoch
        clock, in_epoch = self._start()
        self._order = MixOrder(sources, stages, limits, settings["unit"] == "rows", clock)
        # If the epoch is now shorter than what it has had, the next one begins at once.
        self._epoch_start = clock.tokens - min(in_epoch, self._tokens)

    def schedule(self, epoch: int) -> Shares:
        start = self._epoch_start + (epoch - self._epoch) * self._tokens
        # The first epoch begins at the first turn, though its time may begin a little after that.
        first_turn = 0 if epoch == self._epoch else self._order.phases.turn_at(start)
        return Shares(self._order, first_turn, start, start + self._tokens)

    def warn_of_drop_outs(self, schedule: Shares, entry: int) -> None:
        """Warn once of each source that has had its `max_epochs` by this entry."""
        if (phase := schedule.phase_at(entry)) == self._phase:
            return
        self._phase = phase
        for number, tokens in schedule.drop_outs(entry):
            if number not in self._told:
                self._told.add(number)
                name = self._setup.names[number]
                warn(
                    f"Source {name!r} has had its max_epochs={self.max_epochs[name]:g} after "
                    f"{tokens:,.0f} tokens, and drops out. Any others take its share."
                )

    def warn_of_spent(self) -> None:
        """Warn of each source that is past a `max_epochs` that is new in this period."""
        earlier = self._before.mix["max_epochs"] if self._before and self._before.mix else {}
        for name, source in zip(self._setup.names, self._sources, strict=True):
            epochs = self.max_epochs.get(name)
            if epochs and epochs != earlier.get(name) and not source.limit(epochs):
                warn(
                    f"Source {name!r} has had its max_epochs={epochs:g} already, and drops out. "
                    f"Epochs count from the run's start, so raise it to keep that source."
                )

    def _limit(self, name: str, source: Source) -> int:
        if not (len(source.later) and source.later.tokens):
            raise InputError(
                f"Source {name!r} has a weight, but gives nothing under these options. Give it "
                f"more rows, or a weight of 0."
            )
        return source.limit(self.max_epochs[name]) if name in self.max_epochs else NEVER

    def _size(self, number: int, unit: str) -> int:
        """Return how much of the mix's unit a pass over a source has."""
        source = self._sources[number]
        if not len(whole := source.later):
            return 0
        if unit == "rows":
            return len(source.dealer.rows.usable.view)
        if unit == "tokens" or not self._setup.options.COUNTS_LABELS:
            return whole.tokens
        # Labels depend on the rows' content, so they are counted in units from the first window.
        whole = source.dealer.whole_pass(0)
        window = int(whole.windows_of(np.zeros(1, np.int64))[0][0])
        units = min(whole.first_unit(window + 1), len(whole))
        every = -(-max(whole.rows_before_window(window + 1), 1) // _SAMPLED_ROWS)
        sample = np.arange(0, units, every)
        rows, _ = Source.at_epoch(source.dealer, 0).batch_rows(sample, None)
        labels = self._setup.readers[number].builder.label_counts(rows)
        assert labels is not None
        in_window = labels.sum() * units / len(sample)
        return max(round(in_window * whole.tokens / _tokens_of_units(whole, window, units)), 1)

    def _start(self) -> tuple[Clock, float]:
        """Return the clock, and the tokens that the epoch has had, when the period begins."""
        if (before := self._before) is None:
            return Clock(), 0.0
        if before.mix:
            return before.end.clock, before.end.in_epoch
        # The run has been one split so far. Its epochs were its passes.
        for source in self._sources:
            if source.start.windows is not None or source.epoch:
                tokens, first = source.later.tokens, source.first
                left = first.tokens * source.left() / max(len(first), 1)
                had = tokens if source.epoch > self._epoch else max(tokens - left, 0.0)
                return Clock(float(self._epoch * tokens + had)), float(had)
        return Clock(), 0.0


def _tokens_of_units(whole: Pass, window: int, units: int) -> int:
    """Return the tokens of a pass's first units, which end with this window."""
    if whole.layout.unit_tokens is not None:
        return units * whole.layout.unit_tokens
    return max(int(whole.token_edges[window + 1]), 1)
