"""What every layout offers. A layout turns one window into numbered units.

A unit is what a source gives at once: one row of a batch, or a whole batch where lengths or
languages decide which rows go together. The rows of a window's units lie in a line of slots.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from loaders.format.columns import Array
from loaders.plans.growth import Growth
from loaders.plans.keys import Keys
from loaders.plans.runs import expand
from loaders.plans.slots_left import SlotsLeft
from loaders.plans.spans import Spans
from loaders.plans.window_rows import Extent, WindowRows


@dataclass(frozen=True, kw_only=True, eq=False)
class Layout(ABC):
    """A way to make units of any window. Most layouts need only `extent` and `shuffle`.

    `step` and `reach` are for a stream, whose length is in tokens and whose units may run on into
    the next window. In any other layout, each unit has the length 1.
    """

    extent: Extent
    shuffle: bool
    by_row: bool = True  # a unit is one row, and not a batch
    # The windows of a pass lie end to end. Unit k starts at the offset k * step.
    step: int = 1
    reach: int = 1  # the length that it reads from there on
    unit_tokens: int | None = None  # if all units have as many
    draws: str = "masks"  # names the key that its builder gets for random draws
    growth: Growth | None = None  # of rows that are transformed

    @abstractmethod
    def arrange(self, rows: WindowRows, slots_left: SlotsLeft | None) -> "Arrangement":
        """Lay a window out.

        A layout whose units are rows can ignore `slots_left`. One of whole batches must cut its
        batches from those slots alone, if they are given.
        """

    def given_of(self, table: Array) -> tuple[Array, Array]:
        """Return, for one row of each class, the share of it that a pass gives, and its tokens.

        `account` estimates whole windows from this, without reading a row.
        """
        return np.ones(len(table)), self.extent.used(*table[:, 1:-1].T)

    @property
    def in_order(self) -> bool:
        """Whether the rows come in the order of their view."""
        return False

    @property
    def slot_order(self) -> tuple[object, ...]:
        """What else decides which rows are in which slots. `Options.slot_order` adds to it."""
        return ()

    @property
    def cut_options(self) -> tuple[object, ...]:
        """All that decides how the slots are cut into units, and in what order those come."""
        return ()


class Arrangement(ABC):
    """One window under one layout. Its counts hold in every epoch, and keys decide its order."""

    def __init__(self, rows: WindowRows) -> None:
        self.rows = rows

    @property
    @abstractmethod
    def length(self) -> int:
        """The number of the window's units or, in a stream, of its tokens."""

    @property
    @abstractmethod
    def tokens(self) -> int:
        """The tokens in all its units, without padding."""

    @abstractmethod
    def spans(self, slots: Array, keys: Keys, start: int) -> tuple[Spans, Array | None]:
        """Return what fills these slots, and their `index` if it is not their row's position.

        Slots count from 0 in the window. The spans name rows as `rows.in_order` and
        `rows.by_class` do. Where a slot has several spans, give the `counts` of the spans and an
        `index`. `start` is the offset in its pass at which the window starts.
        """

    @property
    def size(self) -> int:
        """The rows in all its units, where units are batches."""
        return self.length

    @property
    def left_out(self) -> int:
        """The tokens of its rows that are in no unit."""
        return 0

    def slots(self, units: Array, keys: Keys) -> tuple[Array, Array]:
        """Return each unit's first slot, and its number of rows."""
        return units, np.ones_like(units)

    def slots_of(self, positions: Array, keys: Keys, start: int) -> Array:
        """Return the slots that hold the rows at these positions in the split, and perhaps others.

        `steps_of` looks at each slot that this returns, so the inverse of `spans` makes it fast.
        The slot -1 is a unit that runs on into this window.
        """
        return np.arange(self.size)

    def spans_left(self, units: Array, skip: int, keys: Keys, start: int) -> Spans:
        """Return what these units have to give, less the first `skip` rows of the first."""
        slots = expand(*self.slots(units, keys))[skip:]
        return self.spans(slots, keys, start)[0]

    def portion_starts(self, units: int, count: int, keys: Keys, start: int) -> Array:
        """Return the units at which its `units` may be cut into about `count` equal portions."""
        return np.arange(count) * units // count

    def head(self, length: int, keys: Keys) -> Spans:
        """Return its start, up to this length, for a unit that starts in an earlier window."""
        raise NotImplementedError
