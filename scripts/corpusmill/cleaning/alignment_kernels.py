"""Kernels of the alignment model.

A cell is a source word with a target word, and counts how often they translate each other. A link
is a cell at two places of one pair. Word 0 stands for all unknown words, and has no cells.
Only +, -, *, / and roots are used, in a fixed order, so every machine gives the same bits.
"""

import math

from numba import types

from corpusmill.cleaning.alignment_words import MOST_WORDS, NUMBER, SHAPES
from corpusmill.tokenizers.fast.compiling import helper, int64, kernel, unsigned
from loaders.format.columns import Array

NO_CELL = 0  # its count stays 0. It links equal words that have no cell

_MIX = 0x2545F4914F6CDD1D
_SURE = 0.95  # how sure it is, at most, that a word has a partner in a good translation
_ANYWHERE = 0.5  # the share of links that take no notice of the diagonal
_MOST_EVIDENCE = 1000.0  # the likelihood ratio that one word approaches

# The rows of `notes`. It has a column for each word of one pair, the target's from _TARGET on.
_SEEN, _LINKED, _COPIED, _PLACE, _RARITY, _WEIGHT, _RATIO, _FIRST, _MATCHED, NOTES = range(10)
_TARGET = MOST_WORDS
# The rows of `links`. It has a column for each link of one pair.
_COUNT, _IS_EQUAL, _TO_SOURCE, _TO_TARGET, _LAST_COUNT, LINK_NOTES = range(6)

# A model's arrays may be mapped from a file.
_READ = {
    name.upper(): types.Array(getattr(types, name), 1, "C", readonly=True)
    for name in ("i8", "f4", "f8")
}


@helper
def _log(value: float) -> float:
    """To four digits. The C library's differs between machines in its last bit."""
    fraction, exponent = math.frexp(value)
    x = (fraction - 0.7071067811865476) / (fraction + 0.7071067811865476)
    return (exponent - 0.5) * 0.6931471805599453 + x * (2 + x * x * (2 / 3 + x * x * 0.4))


@helper
def _slot(table: Array, key: int) -> int:
    """Where a hash table has that key, or else an empty slot, which holds 0."""
    mask = len(table) - 1
    slot = key * _MIX >> 36 & mask
    while table[unsigned(slot)] != key and table[unsigned(slot)] != 0:
        slot = (slot + 1) & mask
    return slot


@kernel("void(i8[], i8[], i8[])")
def add_keys(table: Array, keys: Array, slots: Array) -> None:
    for number in range(len(keys)):
        slots[number] = _slot(table, keys[number])
        table[slots[number]] = keys[number]


@kernel("void(I8, i8[], i8[])", **_READ)
def find_keys(table: Array, keys: Array, slots: Array) -> None:
    for number in range(len(keys)):
        slots[number] = _slot(table, keys[number])


@kernel("i8(i8[], i8[], i8[], i8[], i8[], i8[], i4[:, ::1], i4[], i8[])")
def find_cells(
    ids: Array,
    offsets: Array,
    places: Array,
    pairs: Array,
    word_starts: Array,
    link_starts: Array,
    met: Array,
    cells: Array,
    cell_keys: Array,
) -> int:
    """Number the cells that two pairs or more have, and return how many there are.

    `places` has the places of the known source words, word by word, and `pairs` their pairs.
    `cells` gets each pair's matrix of sources by targets. For a target word, `met` has the last
    source word that it met, the first pair in which it did, and their cell.
    """
    count = NO_CELL + 1
    for word in range(1, len(word_starts) - 1):
        for number in range(word_starts[word], word_starts[word + 1]):
            pair = pairs[number]
            for place in range(offsets[2 * pair + 1], offsets[2 * pair + 2]):
                other = unsigned(ids[unsigned(place)])
                is_new = met[other, 0] != word
                cell, first = met[other, 2] * (not is_new), pair if is_new else met[other, 1]
                is_second = (cell == NO_CELL) & (first != pair) & (other != 0)
                met[other, 0], met[other, 1], met[other, 2] = word, first, cell + count * is_second
                cell_keys[unsigned(count)] = word << 32 | int64(other)
                count += is_second
        for number in range(word_starts[word], word_starts[word + 1]):
            pair = pairs[number]
            first, middle, end = offsets[2 * pair], offsets[2 * pair + 1], offsets[2 * pair + 2]
            row = link_starts[pair] + (places[number] - first) * (end - middle) - middle
            for place in range(middle, end):
                cells[unsigned(row + place)] = met[unsigned(ids[unsigned(place)]), 2]
    return count


@kernel("void(i8[], i8[], i8[], i4[], u2[], f4[], b1[])")
def first_links(
    hashes: Array,
    offsets: Array,
    link_starts: Array,
    cells: Array,
    places: Array,
    counts: Array,
    is_copied: Array,
) -> None:
    """Turn the pairs' matrices into lists of links, and share each word evenly among its cells.

    A link's entry in `places` has its source's column in the high byte and its target's in the low.
    """
    read = written = 0
    for pair in range(len(link_starts) - 1):
        first, middle, end = offsets[2 * pair], offsets[2 * pair + 1], offsets[2 * pair + 2]
        share = 1 / max(middle - first, end - middle)
        for i in range(middle - first):
            word = hashes[first + i]
            for j in range(end - middle):
                cell = cells[unsigned(read)]
                cells[unsigned(written)], places[unsigned(written)] = cell, i << 8 | _TARGET + j
                if word == hashes[unsigned(middle + j)]:
                    is_copied[first + i] = is_copied[middle + j] = True
                    written += cell == NO_CELL
                read += 1
                written += cell != NO_CELL
        for link in range(link_starts[pair], written):
            counts[unsigned(cells[unsigned(link)])] += share
        link_starts[pair + 1] = written


@helper
def _bounds(offsets: Array, pair: int, side: int) -> tuple[int, int, int]:
    """Of a side's words: the first one's place, its column, and how many there are."""
    start = offsets[2 * pair + side]
    return start, side * _TARGET, offsets[2 * pair + side + 1] - start


@helper
def _ends(places: Array, link: int) -> tuple[int, int]:
    return unsigned(places[unsigned(link)] >> 8), unsigned(places[unsigned(link)] & 255)


@helper
def _note_words(
    offsets: Array,
    pair: int,
    ids: Array,
    shapes: Array,
    seen: Array,
    linked: Array,
    copied: Array,
    notes: Array,
) -> None:
    for side in range(2):
        start, column, size = _bounds(offsets, pair, side)
        for k in range(size):
            own, word = unsigned(column + k), unsigned(ids[unsigned(start + k)])
            notes[_SEEN, own], notes[_LINKED, own] = seen[word], linked[word]
            notes[_COPIED, own] = copied[unsigned(side * SHAPES + shapes[unsigned(start + k)])]
            notes[_PLACE, own] = (k + 0.5) / size


@helper
def _explain(
    offsets: Array, pair: int, totals: Array, notes: Array, places: Array, links: Array, count: int
) -> None:
    """Set _RATIO: how much likelier each word is beside the other side than by chance.

    A word comes by chance as often as it has had no partner, or else from one of its links.
    Each word counts as seen once more, and then as copied as often as the words of its shape.
    """
    for side in range(2):
        _, column, size = _bounds(offsets, pair, side)
        for k in range(column, column + size):
            own = unsigned(k)
            once = 1 / (notes[_SEEN, own] + 1)
            linked = (notes[_LINKED, own] + notes[_COPIED, own]) * once
            notes[_RATIO, own] = 1 - _SURE * min(linked, 1.0)
            notes[_RARITY, own], notes[_WEIGHT, own] = totals[side] * once, once / size
    for number in range(count):
        link, (i, j) = unsigned(number), _ends(places, number)
        near = 1 - abs(notes[_PLACE, i] - notes[_PLACE, j])
        near *= near
        near *= near
        copies = links[_IS_EQUAL, link] * max(notes[_COPIED, i], notes[_COPIED, j])
        weight = (links[_COUNT, link] + copies) * (_ANYWHERE + (1 - _ANYWHERE) * 5 * near * near)
        links[_TO_SOURCE, link] = weight * notes[_WEIGHT, j] * notes[_RARITY, i]
        links[_TO_TARGET, link] = weight * notes[_WEIGHT, i] * notes[_RARITY, j]
        notes[_RATIO, i] += links[_TO_SOURCE, link]
        notes[_RATIO, j] += links[_TO_TARGET, link]


@helper
def _share(notes: Array, places: Array, links: Array, link: int) -> float:
    """How far its two words agree that a link is the right one."""
    i, j = _ends(places, link)
    both = links[_TO_SOURCE, unsigned(link)] * links[_TO_TARGET, unsigned(link)]
    return math.sqrt(both / (notes[_RATIO, i] * notes[_RATIO, j]))


@kernel(
    "void(i8[], u1[], i8[], i8[], i8[], i4[], u2[], f4[], f8[], f8[], f8[], f8[], f4[], f8[], "
    "f8[:, ::1], f8[:, ::1])"
)
def count_links(
    hashes: Array,
    shapes: Array,
    offsets: Array,
    ids: Array,
    link_starts: Array,
    cells: Array,
    places: Array,
    counts: Array,
    seen: Array,
    linked: Array,
    copied: Array,
    totals: Array,
    new_counts: Array,
    new_linked: Array,
    notes: Array,
    links: Array,
) -> None:
    """A round of learning. Links whose cells have no count left are removed on the way."""
    read = 0
    for pair in range(len(link_starts) - 1):
        source, target = unsigned(offsets[2 * pair]), offsets[2 * pair + 1] - _TARGET
        start, count = link_starts[pair], int64(0)
        for link in range(read, link_starts[pair + 1]):
            cell, (i, j) = unsigned(cells[unsigned(link)]), _ends(places, link)
            is_equal = hashes[source + i] == hashes[unsigned(target + int64(j))]
            to = unsigned(start + count)
            cells[to], places[to] = cell, places[unsigned(link)]
            links[_COUNT, unsigned(count)] = counts[cell]
            links[_IS_EQUAL, unsigned(count)] = is_equal
            count += (counts[cell] > 0) | is_equal
        read, link_starts[pair + 1] = link_starts[pair + 1], start + count
        own = places[start:]
        _note_words(offsets, pair, ids, shapes, seen, linked, copied, notes)
        _explain(offsets, pair, totals, notes, own, links, count)
        for link in range(count):
            share, (i, j) = _share(notes, own, links, link), _ends(own, link)
            new_counts[unsigned(cells[unsigned(start + link)])] += share
            new_linked[unsigned(ids[source + i])] += share
            new_linked[unsigned(ids[unsigned(target + int64(j))])] += share


@helper
def _look_up(
    hashes: Array,
    offsets: Array,
    pair: int,
    ids: Array,
    cell_keys: Array,
    partners: Array,
    earlier_counts: Array,
    counts: Array,
    places: Array,
    links: Array,
) -> int:
    """Fill in a pair's links, and return how many there are."""
    first, middle, end = offsets[2 * pair], offsets[2 * pair + 1], offsets[2 * pair + 2]
    candidates: int = int64(0)
    count: int = int64(0)
    for i in range(middle - first):
        word, own = hashes[first + i], partners[ids[first + i]]
        for j in range(end - middle):
            other = unsigned(middle + j)
            places[unsigned(candidates)] = i << 8 | _TARGET + j
            candidates += (own >> (ids[other] & 63) & 1) | (word == hashes[other])
    for link in range(candidates):
        i, j = _ends(places, link)
        source, target = unsigned(first + int64(i)), unsigned(middle + int64(j) - _TARGET)
        slot = unsigned(_slot(cell_keys, ids[source] << 32 | ids[target]))
        is_equal, to = hashes[source] == hashes[target], unsigned(count)
        places[to], links[_IS_EQUAL, to] = places[unsigned(link)], is_equal
        links[_COUNT, to], links[_LAST_COUNT, to] = earlier_counts[slot], counts[slot]
        count += (cell_keys[slot] != 0) | is_equal
    return count


@helper
def _leave_out(
    hashes: Array,
    offsets: Array,
    pair: int,
    notes: Array,
    places: Array,
    links: Array,
    count: int,
    own: Array,
) -> None:
    """Take what this pair gave in the last round from its words' notes and its links' counts.

    A word that the pair has several times is dealt with at its first place.
    """
    for side in range(2):
        start, column, size = _bounds(offsets, pair, side)
        for k in range(size):
            same = 0
            while hashes[unsigned(start + same)] != hashes[unsigned(start + k)]:
                same += 1
            notes[_FIRST, column + k] = column + same
            notes[_SEEN, column + same] -= 1
    for step in range(3):
        for link in range(count):
            i, j = _ends(places, link)
            i, j = unsigned(notes[_FIRST, i]), unsigned(notes[_FIRST, j])
            if step == 0:
                own[i, j] = 0
            elif step == 1:
                share = _share(notes, places, links, link)
                own[i, j] += share
                notes[_LINKED, i] -= share
                notes[_LINKED, j] -= share
            else:
                links[_LAST_COUNT, link] = max(links[_LAST_COUNT, link] - own[i, j], 0.0)
    for side in range(2):
        _, column, size = _bounds(offsets, pair, side)
        for k in range(column, column + size):
            first = unsigned(notes[_FIRST, k])
            notes[_SEEN, k] = max(notes[_SEEN, first], 0.0)
            notes[_LINKED, k] = max(notes[_LINKED, first], 0.0)


@kernel(
    "void(i8[], u1[], i8[], i8[], b1[], I8, I8, F4, F4, F8, F8, F8, F8, F8, "
    "u2[], f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1])",
    **_READ,
)
def weigh_pairs(
    hashes: Array,
    shapes: Array,
    offsets: Array,
    ids: Array,
    is_learnt: Array,
    cell_keys: Array,
    partners: Array,
    earlier_counts: Array,
    counts: Array,
    seen: Array,
    earlier_linked: Array,
    linked: Array,
    copied: Array,
    totals: Array,
    places: Array,
    notes: Array,
    links: Array,
    own: Array,
    found: Array,
) -> None:
    """`found` gets each side's log likelihood ratio, the pair's numbers, and those unmatched."""
    for pair in range(len(found)):
        count = _look_up(
            hashes, offsets, pair, ids, cell_keys, partners, earlier_counts, counts, places, links
        )
        if is_learnt[pair]:  # do its part of the last round again
            _note_words(offsets, pair, ids, shapes, seen, earlier_linked, copied, notes)
            _explain(offsets, pair, totals, notes, places, links, count)
        _note_words(offsets, pair, ids, shapes, seen, linked, copied, notes)
        if is_learnt[pair]:
            _leave_out(hashes, offsets, pair, notes, places, links, count, own)
        for column in range(2 * _TARGET):
            notes[_MATCHED, column] = 0
        for link in range(count):
            i, j = _ends(places, link)
            links[_COUNT, link] = links[_LAST_COUNT, link]
            notes[_MATCHED, i] += links[_IS_EQUAL, link]
            notes[_MATCHED, j] += links[_IS_EQUAL, link]
        _explain(offsets, pair, totals, notes, places, links, count)
        for side in range(2):
            start, column, size = _bounds(offsets, pair, side)
            product = 1.0
            for k in range(size):
                ratio = notes[_RATIO, column + k]
                product *= ratio / (1 + ratio / _MOST_EVIDENCE)
                if k & 31 == 31 or k == size - 1:  # before it could overflow
                    found[pair, side] += _log(product)
                    product = 1.0
                if shapes[start + k] == NUMBER:
                    found[pair, 2] += 1
                    found[pair, 3] += notes[_MATCHED, column + k] == 0
