"""py3langid's model on many texts at once: an automaton finds features, and a table weighs them.

The sums are in float32, like the library's, but in another order. So each comes with a bound on
how far the two can differ.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.arrays import to_ragged
from corpusmill.tokenizers.fast.compiling import helper, int64, kernel, unsigned
from loaders.format.columns import Array

_HALF_TO_SINGLE = 2.0**112  # the difference of the two types' exponent biases
_ROUNDING = 2.0**-21  # twice what one term can add to the error of two leads, for a sum of 1
_LANES = 16
_SIGN_AND_VALUE = np.uint32(0x8FFFE000)


class LanguageTables:
    """Views of a `LanguageIdentifier`'s arrays."""

    def __init__(self, identifier: Any) -> None:
        self._labels = np.array(identifier.nb_classes)
        self._moves = np.asarray(identifier.tk_nextmove, np.uint32)
        # For each state: where its moves start, and its feature or -1.
        starts = np.asarray(identifier.tk_row, np.int32) << 8
        self._states = np.column_stack([starts, np.array(identifier.tk_output, np.int32)])
        self._weights = np.ascontiguousarray(identifier.nb_ptc, np.float16).view(np.int16)
        self._priors = np.asarray(identifier.nb_pc, np.float32)

    def leads(self, texts: pa.Array, labels: Sequence[str]) -> tuple[Array, Array]:
        """float64 [rows]: how far the best language is ahead of `labels`, and the most error."""
        rows, found = to_ragged(texts), np.zeros((len(texts), 2))
        room = int(np.diff(rows.offsets).max(initial=0)) + 4
        marks = np.ones(len(rows.values) + 1, np.int32)
        marks[rows.offsets] = 0
        bounds = rows.offsets[
            rows.offsets.searchsorted(np.linspace(0, len(rows.values), _LANES + 1))
        ]
        _walk(rows.values, bounds, self._moves, self._states, np.zeros(_LANES, np.int64), marks)
        _leads(
            *(marks, rows.offsets, self._weights, self._priors),
            np.flatnonzero(np.isin(self._labels, labels)),
            (np.log1p(np.arange(room)) * _HALF_TO_SINGLE).astype(np.float32),
            np.zeros(len(self._weights), np.uint16),
            np.zeros(room, np.int32),
            np.empty(len(self._priors), np.float32),
            found,
        )
        return found[:, 0], found[:, 1]


@kernel("void(Text, i8[], u4[], i4[:, ::1], i8[], i4[])")
def _walk(
    text: Array, bounds: Array, moves: Array, states: Array, lanes: Array, marks: Array
) -> None:
    """`marks` has 0 where a row starts and else 1, and gets the feature that ends at each byte.

    Each step waits for memory, so several runs of rows are walked side by side.
    """
    longest = 0
    for lane in range(len(lanes)):
        longest = max(longest, bounds[lane + 1] - bounds[lane])
    for step in range(longest):
        for lane in range(len(lanes)):
            at = bounds[lane] + step
            if at < bounds[lane + 1]:
                state = unsigned(lanes[lane] * marks[unsigned(at)])
                lanes[lane] = moves[unsigned(states[state, 0] + text[unsigned(at)])]
                marks[unsigned(at)] = states[unsigned(lanes[lane]), 1]


@helper
def _widened(half: Any) -> Any:
    """The bits of a float16 as a float32, which is too small by _HALF_TO_SINGLE."""
    return np.uint32(np.uint32(np.int32(half) << 13) & _SIGN_AND_VALUE).view(np.float32)


@helper
def _take(times: Array, features: Array, number: int, by_times: Array) -> tuple[int, Any]:
    """A feature and its factor. Its count is 0 again afterwards, and so is the factor."""
    feature = unsigned(features[number])
    factor, times[feature] = by_times[times[feature]], 0
    return feature, factor


@kernel("void(i4[], i8[], i2[:, ::1], f4[], i8[], f4[], u2[], i4[], f4[], f8[:, ::1])")
def _leads(
    marks: Array,
    offsets: Array,
    weights: Array,
    priors: Array,
    stated: Array,
    by_times: Array,
    times: Array,
    features: Array,
    scores: Array,
    found: Array,
) -> None:
    largest_prior = 0.0
    for prior in priors:
        largest_prior = max(largest_prior, abs(prior))
    for row in range(len(found)):
        count = int64(0)
        for at in range(offsets[row], offsets[row + 1]):
            feature = marks[unsigned(at)]
            if feature >= 0:
                features[unsigned(count)] = feature
                count += times[unsigned(feature)] == 0
                times[unsigned(feature)] += 1
        if not count:  # the library then gives all languages one score
            continue
        for column in range(len(scores)):
            scores[column] = priors[column]
        for number in range(0, count, 4):
            a, of_a = _take(times, features, number, by_times)
            b, of_b = _take(times, features, min(number + 1, count - 1), by_times)
            c, of_c = _take(times, features, min(number + 2, count - 1), by_times)
            d, of_d = _take(times, features, min(number + 3, count - 1), by_times)
            for column in range(len(scores)):
                first = of_a * _widened(weights[a, column]) + of_b * _widened(weights[b, column])
                last = of_c * _widened(weights[c, column]) + of_d * _widened(weights[d, column])
                scores[column] += first + last
        best = worst = scores[0]
        for score in scores:
            best, worst = max(best, score), min(worst, score)
        own = worst
        for column in stated:
            own = max(own, scores[column])
        # The other terms are all negative, so no partial sum is larger than this.
        largest = abs(worst) + largest_prior
        found[row, 0], found[row, 1] = best - own, largest * (count + 8) * _ROUNDING
