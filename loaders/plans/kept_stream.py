"""What is left of a stream of tokens, cut into rows of another length."""

from dataclasses import dataclass

import numpy as np

from loaders.format.columns import Array
from loaders.plans.kept import Kept
from loaders.plans.keys import keys_for, permute
from loaders.plans.plan import EpochPlan, cut_by_rows
from loaders.plans.stream import DocumentStream, Pieces


@dataclass(frozen=True)
class KeptStream:
    whole: DocumentStream
    kept: Kept
    key: int | None

    def plan(self, rows: int, unit: int, batch_size: int, drop_last: bool) -> EpochPlan:
        def shuffled(slots: Array) -> Array:
            if self.key is None:
                return slots
            # A row that runs on into the next block keeps its place.
            low, high = self.block_of(slots * unit)
            inside, moved = np.flatnonzero(slots < high // unit), slots.copy()
            first, end = -(-low[inside] // unit), high[inside] // unit
            moved[inside] = first + permute(
                slots[inside] - first, end - first, keys_for(self.key, first)
            )
            return moved

        return EpochPlan(cut_by_rows(np.array([rows]), batch_size, drop_last, None), shuffled)

    def pieces(self, starts: Array, lengths: Array | int) -> Pieces:
        return self.whole.pieces(*self.kept.stretches(starts, np.full_like(starts, lengths)))

    def block_of(self, places: Array) -> tuple[Array, Array]:
        low, high = self.whole.block_of(self.kept.places(places))
        return self.kept.below(low), self.kept.below(high)
