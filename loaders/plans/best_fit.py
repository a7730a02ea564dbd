"""Which lengths share a row, so that little of it is padding. It needs only their counts."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from loaders.format.columns import Array


def best_fit(lengths: Array, counts: Array, seq_len: int) -> Iterator[tuple[Counter[int], int]]:
    """Yield patterns that use up `counts`: how many of each length a row has, and the rows like it.

    `lengths` ascend from 1 or more to `seq_len` at most. Each row starts with the longest that is
    left. Textbook best fit would go on with the next longest, and leaves several percent empty
    where no length is short; here each choice keeps the rest of the row a sum of lengths.
    """
    left = np.zeros(seq_len + 1, np.int64)  # by length
    left[lengths] = counts
    while len(lengths := lengths[left[lengths] > 0]):
        is_sum, enough = _sums(lengths, seq_len), len(lengths) * 7 // 8
        while len(lengths) > enough:  # then `is_sum` is too far out of date
            pattern = _fill_row(lengths, left, is_sum)
            more = min(int(left[length]) // times for length, times in pattern.items())
            for length, times in pattern.items():
                left[length] -= more * times
            yield pattern, 1 + more
            lengths = lengths[left[lengths] > 0]


def _sums(lengths: Array, seq_len: int) -> Array:
    """Return bool [seq_len + 1]: which numbers are sums of these lengths, with any repeats."""
    bits, every = 1, (2 << seq_len) - 1
    for length in lengths.tolist():
        if not bits >> length & 1:
            while length <= seq_len:
                bits, length = (bits | bits << length) & every, 2 * length
    packed = np.frombuffer(bits.to_bytes(seq_len // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, bitorder="little")[: seq_len + 1].astype(bool)


def _fill_row(lengths: Array, left: Array, is_sum: Array) -> Counter[int]:
    """Return one row's lengths, which it takes from `left`."""
    pattern, room, length = Counter[int](), len(left) - 1, int(lengths[-1])
    while length:
        # Far from the row's end, any number of them leaves a sum.
        times = max(1, min(int(left[length]), room // length // 4)) if pattern else 1
        pattern[length] += times
        left[length] -= times
        room -= length * times
        length = room if left[room] else _next_length(lengths, left, is_sum, room)
    return pattern


def _next_length(lengths: Array, left: Array, is_sum: Array, room: int) -> int:
    """Return the row's next length, or 0 if none fits.

    It aims at few and equal parts, which spares the short ones for gaps.
    """
    fitting = lengths[: lengths.searchsorted(room, "right")]
    if not len(fitting := fitting[left[fitting] > 0]):
        return 0
    rests = room - fitting
    good = left[rests] > (rests == fitting)  # one more fills the row
    if not good.any():
        good = is_sum[rests] & (rests > fitting[-1])
    if not good.any():
        # The least padding that one or two more can leave.
        second = fitting.searchsorted(rests, "right") - 1
        padding = rests - np.where(second < 0, 0, fitting[second])
        good = padding == padding.min()
    chosen, even = fitting[good], room / max(2, -(-room // fitting[-1]))
    return int(chosen[np.abs(chosen - even).argmin()])
