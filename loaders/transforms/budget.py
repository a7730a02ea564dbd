"""A view's transforms under a loader's limit on the width of a row."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from loaders.errors import InputError
from loaders.format.columns import Array
from loaders.format.schema import TEXT
from loaders.transforms.drawing import Drawing

_LONGEST = 2**31  # ids in any row


@dataclass(frozen=True, eq=False)
class Budget:
    """The `Growth` that a layout plans by, which gives a builder the same room for each row."""

    drawing: Drawing
    width: Callable[..., Array]  # from each side's ids to a row's width in a batch, before any cut
    limit: int | None
    train: bool

    @property
    def case_starts(self) -> Array:
        return self.drawing.chain.case_starts

    @property
    def identity(self) -> object:
        return self.drawing.saved, self.limit

    def most(self, table: Array, cases: Array | int = 0) -> Array:
        groups, lengths = table[:, 0], table[:, 1:-1]
        extra = np.zeros_like(lengths)
        for case in range(len(self.case_starts)):
            extra = np.maximum(extra, self._extra(lengths, groups, np.maximum(cases, case)))
        return np.column_stack(
            [groups, self.drawing.lengths(lengths + extra, groups), table[:, -1]]
        )

    def mean(self, table: Array) -> Array:
        groups, lengths = table[:, 0], table[:, 1:-1]
        means = self.drawing.lengths(self.drawing.room.mean(lengths, groups), groups, True)
        return np.column_stack([groups, means, table[:, -1]])

    def extra(self, lengths: Array, groups: Array, cases: Array) -> Array | None:
        """Return [rows, sides]: how many ids each draw may add, or None if any number will do."""
        if self.limit is None and not self.drawing.denoiser:
            return None
        return self._extra(lengths, groups, cases)

    def longest_text(self) -> int:
        """Return the most stored ids whose draws all fit. Longer texts are chunked at that."""
        drawing, room, count = self.drawing, self.drawing.room, len(self.case_starts)
        groups, cases = room.groups.repeat(count), np.tile(np.arange(count), len(room.groups))

        def is_too_long(length: int) -> bool:
            lengths = np.full((len(groups), 1), length)
            lengths += room.extra(lengths, groups, cases)
            if (denoiser := drawing.denoiser) is not None:
                most = denoiser.longest_text(drawing.drafting.tokenizers[TEXT])
                if (lengths > most).any():
                    return True
            widths = self.width(*drawing.lengths(lengths, groups).T)
            return self.limit is not None and bool((widths > self.limit).any())

        longest = bisect_left(range(_LONGEST), True, key=is_too_long) - 1
        if longest < 1:
            raise InputError(
                f"Rows of {self.limit} tokens leave no room for text beside what the transforms "
                f"add. Allow longer rows."
            )
        return longest

    def _extra(self, lengths: Array, groups: Array, cases: Array) -> Array:
        """Return as much of the room as fits. All does in a denoiser's chunks."""
        extra = self.drawing.room.extra(lengths, groups, cases)
        if self.limit is None or self.drawing.denoiser:
            return extra
        plain, grown = self.width(*lengths.T), self.width(*(lengths + extra).T)
        spare, wanted = (self.limit - plain).clip(0), (grown - plain).clip(1)
        is_over = (grown > self.limit)[:, None]
        return np.where(
            is_over, extra * np.minimum(spare, wanted)[:, None] // wanted[:, None], extra
        )
