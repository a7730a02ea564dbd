"""A window's documents end to end, for the layouts that cut them into rows of one length.

Each document is as long as its measure: its tokens, or its excerpts. The stream is never held
whole. Runs of neighbouring documents are shuffled over the window and dealt into blocks. A block's
documents, and then the rows that start in it, are shuffled within it. Only the blocks in use are
in memory.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from loaders.format.columns import Array
from loaders.plans.keys import Keys, derive, permute, unpermute
from loaders.plans.layout import Arrangement, Layout
from loaders.plans.runs import NEVER, LazyEdges, edges_of, equal_runs, expand, locate, overlaps
from loaders.plans.spans import Spans
from loaders.plans.window_rows import WindowRows

Measure = Callable[..., Array]  # from each side's stored lengths to lengths in the stream

_RUN = 32  # documents, read together
_BLOCK = 1024  # runs


class Stream:
    """A window's documents end to end. Without a key, they stay in order.

    With `halves_key`, that key deals the blocks. A block's middle document and its middle row then
    stay where they are, and the others are shuffled on their own side of those.
    """

    def __init__(
        self, rows: WindowRows, measure: Measure, key: int | None, halves_key: int | None = None
    ) -> None:
        self._key, self._in_halves = key, halves_key is not None
        self._rows, self._blocks_key = rows, key if halves_key is None else halves_key
        measured = lru_cache(1)(partial(_measured, rows, measure, self._blocks_key))
        blocks = -(-rows.count // (_RUN * _BLOCK))
        self.block_edges = LazyEdges(blocks, lambda block: int(measured(block)[1].sum()))
        self._block = lru_cache(2)(partial(_shuffled_block, measured, key, self._in_halves))

    def shuffled(self, slots: Array, end: int, step: int, start: int, undo: bool = False) -> Array:
        """Return the number of the row in each slot. Rows and slots from `end` on have no part.

        Row k starts at the offset k * step of a longer stream, in which this one is at `start`.
        With `undo`, it goes from rows to their slots.
        """
        if self._key is None or not len(slots):
            return slots
        edges = start + self.block_edges.past(int(slots.max()) * step - start)
        firsts = np.minimum(-(-edges // step), end)
        if self._in_halves:  # each side, and the middle row, counts as a block
            middles = (edges[:-1] + edges[1:]) // 2 // step
            inner = [(middles + after).clip(firsts[:-1], firsts[1:]) for after in (0, 1)]
            firsts = np.sort(np.concatenate([firsts, *inner]))
        block, within = locate(firsts, slots)
        keys = np.uint64(derive(self._key, "rows")) + (block.astype(np.uint64) << np.uint64(48))
        first, order = firsts[block], unpermute if undo else permute
        return np.asarray(first + order(within, firsts[block + 1] - first, keys))

    def pieces(self, starts: Array, lengths: Array | int) -> Spans:
        """Return the stretches of these lengths at `starts`, cut where documents end."""
        edges = self.block_edges.past(int((starts + lengths).max()) - 1)
        blocks, lows, sizes = overlaps(edges, starts, np.full_like(starts, lengths))
        found = []
        for block, run in equal_runs(blocks):
            documents, document_edges = self._block(block)
            which, skips, piece_lengths = overlaps(document_edges, lows[run], sizes[run])
            found.append(Spans(documents[which], skips, piece_lengths))
        return Spans.joined(found)

    def find(self, ordinals: Array) -> tuple[Array, Array]:
        """Return the start and the length of the documents at these ordinals, in any order."""
        runs, wanted, found = ordinals // _RUN, self._rows.in_order(ordinals), []
        if self._blocks_key is not None:
            runs = unpermute(runs, -(-self._rows.count // _RUN), derive(self._blocks_key, "runs"))
        for block in np.unique(runs // _BLOCK).tolist():
            first = self.block_edges.start(block)
            documents, edges = self._block(block)
            here = np.flatnonzero(np.isin(documents, wanted))
            found.append([first + edges[here], edges[here + 1] - edges[here]])
        starts, lengths = np.concatenate(found, axis=1)
        return starts, lengths


def _measured(
    rows: WindowRows, measure: Measure, key: int | None, block: int
) -> tuple[Array, Array]:
    """Return a block's documents, and their measures."""
    count = -(-rows.count // _RUN)
    runs = np.arange(block * _BLOCK, min((block + 1) * _BLOCK, count))
    firsts = _RUN * (runs if key is None else permute(runs, count, derive(key, "runs")))
    documents = rows.in_order(expand(firsts, np.minimum(rows.count - firsts, _RUN)))
    return documents, measure(*rows.sides(documents))


def _shuffled_block(
    measured: Callable[[int], tuple[Array, Array]], key: int | None, in_halves: bool, block: int
) -> tuple[Array, Array]:
    """Return a block's documents in their order in the stream, and their edges within the block."""
    documents, lengths = measured(block)
    if key is not None:
        order, sides = np.arange(len(documents)), [(0, len(documents))]
        if in_halves:
            middle = int(lengths.cumsum().searchsorted(lengths.sum() // 2, "right"))
            sides = [(0, middle), (middle + 1, len(documents))]
        for low, high in sides:
            if low < high:
                order[low:high] = low + permute(
                    order[low:high] - low, high - low, derive(key, block)
                )
        documents, lengths = documents[order], lengths[order]
    return documents, edges_of(lengths)


class StreamArrangement(Arrangement):
    """A window has the units that start in it. The last may run on into the next window."""

    def __init__(self, layout: Layout, rows: WindowRows, measure: Measure) -> None:
        super().__init__(rows)
        self._layout, self._measure = layout, measure
        self._last_stream: tuple[int | None, Stream] | None = None

    def stream(self, keys: Keys) -> Stream:
        key = keys.of("documents") if self._layout.shuffle else None
        if (last := self._last_stream) is None or last[0] != key:
            halves_key = keys.lasting("documents") if keys.in_halves else None
            last = self._last_stream = key, Stream(self.rows, self._measure, key, halves_key)
        return last[1]

    def numbers(self, slots: Array, keys: Keys, start: int) -> Array:
        """Return the number in its pass of the row in each slot. One that runs on stays last."""
        step = self._layout.step
        numbers = slots - (-start // step)
        end = (start + self.length) // step
        is_inside = numbers < end
        numbers[is_inside] = self.stream(keys).shuffled(numbers[is_inside], end, step, start)
        return numbers

    def slots_of(self, positions: Array, keys: Keys, start: int) -> Array:
        step, reach, stream = self._layout.step, self._layout.reach, self.stream(keys)
        if not len(ordinals := self.rows.ordinals_of(positions, self.rows.in_order)):
            return ordinals
        offsets, lengths = stream.find(ordinals)
        firsts = (start + offsets - reach) // step + 1
        numbers = expand(firsts, -(-(start + offsets + lengths) // step) - firsts)
        first, end = -(-start // step), (start + self.length) // step
        is_inside = (first <= numbers) & (numbers < end)
        numbers[is_inside] = stream.shuffled(numbers[is_inside], end, step, start, undo=True)
        return numbers - first

    def portion_starts(self, units: int, count: int, keys: Keys, start: int) -> Array:
        """A portion is some whole blocks, so that the pieces of a document stay together."""
        step, edges = self._layout.step, self.stream(keys).block_edges.past(NEVER)[:-1]
        firsts = -(-(start + edges) // step)  # each block's first unit, in the pass
        return np.asarray(firsts[:: -(-len(firsts) // count)] - firsts[0])
