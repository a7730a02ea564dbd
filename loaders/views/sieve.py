"""Where some bytes may stand in a run of ids, however they were cut into pieces.

Wherever the bytes occur, one id covers the byte that we call the anchor, and few ids can. So one
table look-up for each id leaves few places. From each of those we follow the ids to the right and
to the left, with the offsets that they can have reached as the bits of one integer:

    bytes       q u i c k b r o w n         the anchor is k
    ids       The|qu|ick|brown|fox          "ick" covers it, "brown" and "qu" fit beside it

Spaces are left out on both sides, as each decoder has its own way with them. A sieve misses no
place, and may give one too many, so whoever uses it decodes the rows that it gives.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loaders.format.columns import Array

WINDOW = 32  # bytes that a sieve looks for. Twice as many bits fit in an integer
_MOST_WINDOWS = 4  # of a longer text, the one with the rarest anchor is taken
_MOST_STEPS = 2 * WINDOW  # to each side. Only a run of ids that are all spaces needs more
_CHUNK = 1 << 16  # ids, which stay in the processor's cache
_ONE = np.uint64(1)


@dataclass(frozen=True)
class _Alignments:
    """Each way in which an id can overlap the bytes and agree with them. Arrays are [ways]."""

    size: int  # of the bytes
    ids: Array
    starts: Array  # below 0 where the id starts before the bytes
    ends: Array

    @classmethod
    def of(cls, wanted: bytes, spellings: pa.Array, lengths: Array) -> "_Alignments":
        size, ids, starts = len(wanted), [], []
        for cut in range(size):
            ids.append(_where(pc.starts_with(spellings, wanted[cut:])))
            starts.append(np.full(len(ids[-1]), cut))
            ids.append(_where(pc.ends_with(spellings, wanted[: cut + 1])))
            starts.append(cut + 1 - lengths[ids[-1]])
        around = pc.find_substring(spellings, wanted).to_numpy()
        ids.append(np.flatnonzero(around >= 0))
        starts.append(-around[ids[-1]])
        parts = {wanted[start:end] for end in range(size + 1) for start in range(end + 1)}
        for id in _where(pc.is_in(spellings, pa.array(parts, spellings.type))).tolist():
            part = spellings[id].as_py()
            starts.append(np.flatnonzero([wanted.startswith(part, at) for at in range(size)]))
            ids.append(np.full(len(starts[-1]), id))
        every, firsts = np.concatenate(ids), np.concatenate(starts)
        return cls(size, every, firsts, firsts + lengths[every])

    def mirrored(self) -> "_Alignments":
        return _Alignments(self.size, self.ids, self.size - self.ends, self.size - self.starts)

    def covering(self, anchor: int) -> Array:
        """Return bool [ways]."""
        return np.asarray((self.starts <= anchor) & (anchor < self.ends))

    def rarest_anchor(self, counts: Array) -> tuple[int, int]:
        """Return about how often the ids that cover it occur, and the anchor."""
        weights = counts[self.ids]
        return min((int(weights[self.covering(at)].sum()), at) for at in range(self.size))


class _Walk:
    """Follows the ids from an anchor to one end of the bytes. The tables are uint64 [ids]."""

    def __init__(self, ways: _Alignments, anchor: int, lengths: Array, step: int) -> None:
        self._size, self._step = np.uint64(ways.size), step
        self._shifts = lengths.clip(0, WINDOW).astype(np.uint64)
        # The offsets that an id reaches if it covers the anchor, and those at which it can start.
        self.reached, self._fits = np.zeros((2, len(lengths)), np.uint64)
        covers, is_within = ways.covering(anchor), ways.starts >= 0
        ends = ways.ends[covers].clip(0, ways.size).astype(np.uint64)
        np.bitwise_or.at(self.reached, ways.ids[covers], _ONE << ends)
        starts = ways.starts[is_within].astype(np.uint64)
        np.bitwise_or.at(self._fits, ways.ids[is_within], _ONE << starts)
        self._fits[lengths == 0] = ~np.uint64(0)

    def completed(self, ids: Array, anchors: Array) -> Array:
        """Return those of these positions from which the ids spell the bytes to their end."""
        found, offsets = [], self.reached.take(ids.take(anchors))
        for steps in range(1, _MOST_STEPS):
            is_done = offsets >> self._size > 0
            found.append(anchors[is_done])
            goes_on = np.flatnonzero((offsets > 0) & ~is_done)
            if not len(anchors := anchors[goes_on]):
                break
            following = ids.take(anchors + steps * self._step, mode="clip")
            offsets = (offsets[goes_on] & self._fits.take(following)) << self._shifts[following]
        return np.concatenate([*found, anchors])


class Sieve:
    def __init__(self, wanted: bytes, spellings: pa.Array, sample: Array) -> None:
        """Neither `wanted` nor `spellings` has a space. The `sample` of ids says which are rare."""
        lengths = pc.binary_length(spellings).to_numpy()
        counts, spare = np.bincount(sample, minlength=len(lengths)), max(len(wanted) - WINDOW, 0)
        windows = min(-(-len(wanted) // WINDOW), _MOST_WINDOWS)
        starts = np.linspace(0, spare, windows).astype(int).tolist()
        every = [_Alignments.of(wanted[at : at + WINDOW], spellings, lengths) for at in starts]
        ways = min(every, key=lambda ways: ways.rarest_anchor(counts))
        _, anchor = ways.rarest_anchor(counts)
        self._right = _Walk(ways, anchor, lengths, 1)
        self._left = _Walk(ways.mirrored(), ways.size - 1 - anchor, lengths, -1)
        self._covers = self._right.reached > 0

    def places(self, ids: Array, start: int, stop: int) -> Array:
        """Return a position within each occurrence whose anchor lies from `start` to `stop`."""
        anchors, covers = [np.empty(0, np.int64)], np.empty(_CHUNK, bool)
        for first in range(start, stop, _CHUNK):
            chunk = ids[first : min(first + _CHUNK, stop)]
            marks = self._covers.take(chunk, out=covers[: len(chunk)], mode="wrap")
            anchors.append(marks.nonzero()[0] + first)
        return self._left.completed(ids, self._right.completed(ids, np.concatenate(anchors)))


def _where(mask: pa.Array) -> Array:
    return np.flatnonzero(mask.to_numpy(zero_copy_only=False))
