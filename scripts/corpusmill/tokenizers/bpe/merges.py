"""Learning merges from counted words. They are those that the trainer of `tokenizers` learns.

All words lie in one line of cells, one for each symbol that they start with. A token covers a run
of cells, so a merge moves nothing, and takes the same time in a long word as in a short one.

    word        l    o    w    .        `.` is a gap between words
    TOKEN       lo   lo   w    GAP      in a token's first and last cell
    PAIR        7    -    -    -        in its first cell: the pair of it and the next token

Each pair has a list of the cells where it has ever started. Every new pair holds the newest token,
so a pair's list is complete after the merge that made it, and its count can then only fall.
"""

from collections.abc import Callable, Sequence

import numpy as np

from corpusmill.tokenizers.fast.compiling import helper, kernel, unsigned
from corpusmill.tokenizers.fast.table import prefetch, with_room
from loaders.errors import InputError
from loaders.format.columns import Array, Ragged

GAP = -1  # in place of a token: nothing is merged across it
_LONGEST_WORD = 2**14  # symbols; a longer word is cut, so that no token is longer
_NO_PAIR = -1
_SPREAD = 0x9E3779B1  # a multiplier that spreads tokens over a hash table
_AHEAD = 8  # so many cells are fetched from memory before their turn

# A cell has three int32.
_TOKEN, _PAIR, _WEIGHT, _CELL = range(4)
# A pair has four int64: its count, its two tokens, and its stretch of the list of cells.
_COUNT, _TOKENS, _START, _STOP, _RECORD = range(5)
# The learner's sizes, which kernels change.
_PAIRS, _LISTED, _QUEUED = range(3)


def learn_merges(
    words: Ragged,
    counts: Array,
    tokens: Sequence[str],
    *,
    wanted: int,
    min_count: int,
    is_allowed: Callable[[str], bool],
) -> list[tuple[int, int]]:
    """Return up to `wanted` merges. The n-th makes the token `len(tokens) + n`.

    `words` holds indices of `tokens`, or GAP, and `counts` is int64 [words]. The most frequent
    pair is merged first, and of equals the one with the lowest tokens. A pair is passed over unless
    its spelling `is_allowed`.
    """
    line = _Line(words, counts, len(tokens) + wanted, min_count)
    spellings, merges = list(tokens), list[tuple[int, int]]()
    while len(merges) < wanted and (pair := line.pop_best()) != _NO_PAIR:
        left, right = line.tokens_of(pair)
        spelling = spellings[left] + spellings[right]
        if is_allowed(spelling):
            line.merge(pair, len(spellings))
            spellings.append(spelling)
            merges.append((left, right))
    return merges


class _Line:
    """The cells of all words, their pairs, and a queue of the pairs by count."""

    def __init__(self, words: Ragged, counts: Array, size: int, min_count: int) -> None:
        self._min_count = min_count
        self._weights, weight_of_word = np.unique(counts, return_inverse=True)
        room = len(words.values) + len(words) + len(words.values) // _LONGEST_WORD + 1
        if room >= 2**30:
            raise InputError("its distinct words have over a billion symbols. Lower `sample_mb`.")
        self._cells = np.full(_CELL * room, GAP, np.int32)
        self._made = np.empty(0, np.int32)  # each new pair's number and cell, in turns
        symbols = words.values.astype(np.int32, copy=False)
        most_pairs = min(room, (int(symbols.max(initial=0)) + 1) ** 2)
        self._pairs = np.zeros(_RECORD * most_pairs, np.int64)
        pairs = _lay_out(
            symbols,
            words.offsets.astype(np.int64, copy=False),
            weight_of_word.astype(np.int32),
            self._weights,
            self._cells,
            self._pairs,
            np.zeros(2 << most_pairs.bit_length(), np.int32),
        )
        self._widths = np.ones(size, np.int64)  # by token: how many cells it covers
        self._newest = np.full(2 * size, _NO_PAIR, np.int64)  # by neighbouring token and side
        self._listed = np.empty(2 * room, np.int32)
        self._queue = np.empty(2 * pairs, np.int64)  # a count and a pair, in turns
        self._sizes = np.array([pairs, 0, 0], np.int64)
        _enter(0, self._pairs, self._queue, self._sizes, min_count)
        _list_all(self._cells, self._pairs, self._listed, min_count)

    def tokens_of(self, pair: int) -> tuple[int, int]:
        return divmod(int(self._pairs[_RECORD * pair + _TOKENS]), 2**32)

    def pop_best(self) -> int:
        return _pop_best(self._pairs, self._queue, self._sizes, self._min_count)

    def merge(self, pair: int, token: int) -> None:
        start, stop = self._pairs[_RECORD * pair + _START : _RECORD * pair + _RECORD].tolist()
        pairs, listed, queued = self._sizes.tolist()
        most = 2 * (stop - start)  # each place makes a pair on either side
        most_distinct = min(most, len(self._newest))
        self._made = with_room(self._made, 0, 2 * most)
        self._listed = with_room(self._listed, listed, most)
        self._pairs = with_room(self._pairs, _RECORD * pairs, _RECORD * most_distinct)
        self._queue = with_room(self._queue, 2 * queued, 2 * most_distinct)
        made = _merge(
            pair,
            token,
            self._listed[start:stop],
            self._cells,
            self._weights,
            self._widths,
            self._newest,
            self._pairs,
            self._made,
            self._sizes,
        )
        _enter(pairs, self._pairs, self._queue, self._sizes, self._min_count)
        _list_made(self._made[:made], self._pairs, self._listed, self._min_count)


@kernel("i8(i4[], i8[], i4[], i8[], i4[], i8[], i4[])")
def _lay_out(
    symbols: Array,
    offsets: Array,
    weight_of_word: Array,
    weights: Array,
    cells: Array,
    pairs: Array,
    table: Array,
) -> int:
    """Fill the cells, and number and count their pairs. Return how many pairs there are.

    `table` is an empty hash table, whose size is a power of two. An entry is 1 + a pair's number.
    """
    cell, distinct, mask = 1, 0, len(table) - 1
    for word in range(len(weight_of_word)):
        for at in range(offsets[word], offsets[word + 1]):
            if (at - offsets[word]) % _LONGEST_WORD == 0 and at > offsets[word]:
                cell += 1
            before, token = cells[_CELL * (cell - 1) + _TOKEN], symbols[at]
            cells[_CELL * cell + _TOKEN] = token
            cells[_CELL * cell + _WEIGHT] = weight_of_word[word]
            if before != GAP and token != GAP:
                both = before * 2**32 + token
                slot = ((before * _SPREAD + token) * _SPREAD >> 16) & mask
                while table[slot] and pairs[_RECORD * (table[slot] - 1) + _TOKENS] != both:
                    slot = (slot + 1) & mask
                if not table[slot]:
                    pairs[_RECORD * distinct + _TOKENS] = both
                    distinct += 1
                    table[slot] = distinct
                pair = cells[_CELL * (cell - 1) + _PAIR] = table[slot] - 1
                pairs[_RECORD * pair + _COUNT] += weights[weight_of_word[word]]
                pairs[_RECORD * pair + _STOP] += 1
            cell += 1
        cell += 1
    return distinct


@helper
def _comes_before(pairs: Array, count: int, pair: int, queue: Array, entry: int) -> bool:
    """Return whether a pair of this count is to be merged before that entry of the queue."""
    other_count, other = queue[2 * entry], queue[2 * entry + 1]
    if count != other_count:
        return bool(count > other_count)
    return bool(pairs[_RECORD * pair + _TOKENS] < pairs[_RECORD * other + _TOKENS])


@kernel("void(i8, i8[], i8[], i8[], i8)")
def _enter(first: int, pairs: Array, queue: Array, sizes: Array, least: int) -> None:
    """Queue the pairs from `first` on, and give each room in the list. Rare ones are left out.

    Until now their _STOP holds how many cells they have.
    """
    for pair in range(first, sizes[_PAIRS]):
        record, count = _RECORD * pair, pairs[_RECORD * pair + _COUNT]
        if count < least:
            continue
        cells = pairs[record + _STOP]
        pairs[record + _START] = pairs[record + _STOP] = sizes[_LISTED]
        sizes[_LISTED] += cells
        at = sizes[_QUEUED]
        sizes[_QUEUED] += 1
        while at > 0:
            parent = (at - 1) // 2
            if not _comes_before(pairs, count, pair, queue, parent):
                break
            queue[2 * at], queue[2 * at + 1] = queue[2 * parent], queue[2 * parent + 1]
            at = parent
        queue[2 * at], queue[2 * at + 1] = count, pair


@helper
def _list(pair: int, cell: int, pairs: Array, listed: Array, least: int) -> None:
    record = _RECORD * pair
    if pairs[unsigned(record + _COUNT)] >= least:
        listed[unsigned(pairs[unsigned(record + _STOP)])] = cell
        pairs[unsigned(record + _STOP)] += 1


@kernel("void(i4[], i8[], i4[], i8)")
def _list_all(cells: Array, pairs: Array, listed: Array, least: int) -> None:
    for cell in range(len(cells) // _CELL):
        pair = cells[unsigned(_CELL * cell + _PAIR)]
        if pair != _NO_PAIR:
            _list(pair, cell, pairs, listed, least)


@kernel("void(i4[], i8[], i4[], i8)")
def _list_made(made: Array, pairs: Array, listed: Array, least: int) -> None:
    for at in range(0, len(made), 2):
        _list(made[unsigned(at)], made[unsigned(at + 1)], pairs, listed, least)


@kernel("i8(i8[], i8[], i8[], i8)")
def _pop_best(pairs: Array, queue: Array, sizes: Array, least: int) -> int:
    """The queue is a binary heap. A pair whose count has fallen sinks when it reaches the top."""
    while sizes[_QUEUED]:
        top = pair = int(queue[1])
        count = pairs[_RECORD * top + _COUNT]
        is_best = count == queue[0]
        if is_best or count < least:  # it leaves, and the last entry sinks in its place
            sizes[_QUEUED] -= 1
            count, pair = queue[2 * sizes[_QUEUED]], queue[2 * sizes[_QUEUED] + 1]
        at = 0
        while 2 * at + 1 < sizes[_QUEUED]:
            child = 2 * at + 1
            if child + 1 < sizes[_QUEUED] and _comes_before(
                pairs, queue[2 * child + 2], queue[2 * child + 3], queue, child
            ):
                child += 1
            if _comes_before(pairs, count, pair, queue, child):
                break
            queue[2 * at], queue[2 * at + 1] = queue[2 * child], queue[2 * child + 1]
            at = child
        queue[2 * at], queue[2 * at + 1] = count, pair
        if is_best:
            return top
    return _NO_PAIR


@kernel("i8(i8, i8, i4[], i4[], i8[], i8[], i8[], i8[], i4[], i8[])")
def _merge(
    pair: int,
    token: int,
    starts: Array,
    cells: Array,
    weights: Array,
    widths: Array,
    newest: Array,
    pairs: Array,
    made: Array,
    sizes: Array,
) -> int:
    """Make `token` of the pair wherever it still stands. Return how much of `made` was filled."""
    left, right = divmod(pairs[_RECORD * pair + _TOKENS], 2**32)
    widths[token] = widths[left] + widths[right]
    first_new, filled = sizes[_PAIRS], 0
    for number in range(len(starts)):
        prefetch(cells, _CELL * starts[unsigned(min(number + _AHEAD, len(starts) - 1))])
        start = starts[unsigned(number)]
        if cells[unsigned(_CELL * start + _PAIR)] != pair:
            continue
        middle, end = start + widths[left], start + widths[token]
        weight = weights[unsigned(cells[unsigned(_CELL * start + _WEIGHT)])]
        cells[unsigned(_CELL * start + _PAIR)] = _NO_PAIR
        for side in range(2):
            neighbour = cells[unsigned(_CELL * (end if side else start - 1) + _TOKEN)]
            if neighbour == GAP:
                continue
            cell = start if side else start - widths[unsigned(neighbour)]
            lost = cells[unsigned(_CELL * (middle if side else cell) + _PAIR)]
            pairs[unsigned(_RECORD * lost + _COUNT)] -= weight
            gained = newest[unsigned(2 * neighbour + side)]
            if gained < first_new:
                gained = newest[2 * neighbour + side] = sizes[_PAIRS]
                sizes[_PAIRS] += 1
                both = token * 2**32 + neighbour if side else neighbour * 2**32 + token
                pairs[_RECORD * gained + _TOKENS] = both
                pairs[_RECORD * gained + _COUNT] = pairs[_RECORD * gained + _STOP] = 0
            pairs[unsigned(_RECORD * gained + _COUNT)] += weight
            pairs[unsigned(_RECORD * gained + _STOP)] += 1
            cells[unsigned(_CELL * cell + _PAIR)] = gained
            made[unsigned(filled)], made[unsigned(filled + 1)] = gained, cell
            filled += 2
        cells[unsigned(_CELL * middle + _PAIR)] = _NO_PAIR
        cells[unsigned(_CELL * start + _TOKEN)] = token
        cells[unsigned(_CELL * (end - 1) + _TOKEN)] = token
    return filled
