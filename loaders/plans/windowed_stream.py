"""The stream of a segmented split: each window's own stream, end to end."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from loaders.format.columns import Array
from loaders.plans.plan import EpochPlan, cut_by_rows
from loaders.plans.runs import overlaps
from loaders.plans.stream import Pieces, Stream
from loaders.plans.windows import LazyEdges, by_window


class WindowedStream:
    def __init__(self, edges: LazyEdges, stream_of: Callable[[int], Stream]) -> None:
        """`edges` count the documents' measures."""
        self.edges, self._stream_of = edges, lru_cache(2)(stream_of)

    def plan(self, rows: int, unit: int, batch_size: int, drop_last: bool) -> EpochPlan:
        def shuffled(slots: Array) -> Array:
            moved = slots.copy()
            for window, own in by_window(self.edges.window_of(slots * unit)):
                start, end = self.edges.past(0)[window : window + 2].tolist()
                # A row that runs on into the next window keeps its place, as the last of this one.
                inside = slots[own] < (limit := min(end // unit, rows))
                if inside.any():
                    stream = self._stream_of(window)
                    moved[own][inside] = stream.shuffled(slots[own][inside], limit, unit, start)
            return moved

        return EpochPlan(cut_by_rows(np.array([rows]), batch_size, drop_last, None), shuffled)

    def pieces(self, starts: Array, lengths: Array | int) -> Pieces:
        lengths = np.broadcast_to(lengths, starts.shape)
        edges = self.edges.past(int((starts + lengths).max()) - 1)
        windows, lows, sizes = overlaps(edges, starts, lengths)
        windows, lows, sizes = (own[sizes > 0] for own in (windows, lows, sizes))
        parts = [self._stream_of(n).pieces(lows[own], sizes[own]) for n, own in by_window(windows)]
        return Pieces.joined(parts)

    def block_of(self, places: Array) -> tuple[Array, Array]:
        low, high = np.empty_like(places), np.empty_like(places)
        for window, own in by_window(self.edges.window_of(places)):
            start = self.edges.start(window)
            within = self._stream_of(window).block_of(places[own] - start)
            low[own], high[own] = start + within[0], start + within[1]
        return low, high
