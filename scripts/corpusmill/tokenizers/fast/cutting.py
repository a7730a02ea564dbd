"""Kernels that cut normalized text into pieces: BPE, unigram and WordPiece.

They share a hash table from two numbers to one, `links`. It holds a trie of the pieces, from a
node and a character to a node; and for BPE, the merges. A character is its UTF-8 bytes as a number.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import typeof

from corpusmill.tokenizers.fast.compiling import helper, int64, kernel, unsigned
from corpusmill.tokenizers.fast.vocabulary import BPE, UNIGRAM
from loaders.format.columns import Array

ROOT, SYMBOL_ROOT = 0, 1  # the tries of the pieces, and of BPE's symbols, which never merge

_NONE, _NO_MERGE = -1, 2**63 - 1
_FEW = 48  # characters
_MERGES, _NEIGHBOURS = 1 << 62, 1 << 61  # these bits keep the three kinds of key apart
_RESTART = 100_000.0  # where SentencePiece sets a row's running score back to zero


class Tables(NamedTuple):
    algorithm: int
    links: Array  # int64 [2 * slots]: key + 1, value + 1
    node_ids: Array  # int32 [nodes]: the piece that ends there, or -1
    byte_ids: Array  # int32 [256] with byte fallback, or else [0]
    scores: Array  # float64 [ids]; an unknown character's is at `unk`, or at its first byte's id
    unk: int  # -1: an unknown character is left out
    unk_score: float
    largest_score: float  # by magnitude
    fuse_unk: bool
    float32: bool  # scores are summed as SentencePiece does it
    has_symbols: bool
    size: int  # ids from here on stand for characters that are only parts of pieces
    inner_root: int  # WordPiece: the node of the prefix, "##"
    max_characters: int  # WordPiece


class Scratch(NamedTuple):
    """Each has room for a text's bytes and one more; the heap for three times that."""

    ids: Array  # int32
    before: Array  # int32
    after: Array  # int32
    heap: Array  # int64
    best: Array  # float64
    second: Array  # float64

    @classmethod
    def of(cls, size: int) -> "Scratch":
        ids, before, after = (np.empty(size + 1, np.int32) for _ in range(3))
        heap = np.empty(3 * size + 3, np.int64)
        return cls(ids, before, after, heap, np.empty(size + 1), np.empty(size + 1))


_NUMBERS = np.empty(0, np.int32)
_EXAMPLE = Tables(
    0,
    np.empty(0, np.int64),
    _NUMBERS,
    _NUMBERS,
    np.empty(0),
    0,
    0.0,
    0.0,
    True,
    True,
    True,
    0,
    0,
    0,
)
_TYPES = {"Tables": typeof(_EXAMPLE), "Scratch": typeof(Scratch.of(0))}


@helper
def _slot(links: Array, key: int) -> int:
    slot = ((key ^ (key >> 29)) * 0x2545F4914F6CDD1D >> 32) & (len(links) - 2)
    while (links[unsigned(slot)] != key + 1) & (links[unsigned(slot)] != 0):
        slot = (slot + 2) & (len(links) - 1)
    return slot


@helper
def _get(links: Array, key: int) -> Any:
    return links[unsigned(_slot(links, key) + 1)] - 1  # an empty slot gives _NONE


@helper
def _character(text: Array, at: int) -> tuple[Any, int]:
    """The character that starts at that byte, and where the next one starts."""
    packed, end = int64(text[at]), at + 1
    for _ in range((packed >= 0xC0) + (packed >= 0xE0) + (packed >= 0xF0)):
        packed, end = packed << 8 | text[end], end + 1
    return packed, end


@helper
def _neighbours(left: int, right: int) -> int:
    """Two pairs may share a key, which only makes a stretch longer than it need be."""
    return _NEIGHBOURS | (left & 0xFFFFFF) << 32 | right


@kernel("i8(i8[], i4[], i8, i8, Text, i8[], i4[], b1)")
def add_pieces(
    links: Array,
    node_ids: Array,
    nodes: int,
    root: int,
    text: Array,
    offsets: Array,
    ids: Array,
    note_neighbours: bool,
) -> int:
    """Add to a trie, and return the number of nodes. An id of -2 marks a node for the caller."""
    for piece in range(len(ids)):
        node, at, previous = root, offsets[piece], int64(_NONE)
        while at < offsets[piece + 1]:
            character, at = _character(text, at)
            if note_neighbours and previous != _NONE:
                key = _neighbours(previous, character)
                slot = _slot(links, key)
                links[slot], links[slot + 1] = key + 1, 1
            key, previous = node << 32 | character, character
            slot = _slot(links, key)
            if not links[slot]:
                links[slot], links[slot + 1] = key + 1, nodes + 1
                nodes += 1
            node = links[slot + 1] - 1
        node_ids[node] = ids[piece]
    return nodes


@kernel("void(i8[], i8[], i8[], i8[], i8[])")
def add_merges(links: Array, lefts: Array, rights: Array, merged: Array, ranks: Array) -> None:
    for n in range(len(ranks)):
        key = _MERGES | lefts[n] << 32 | rights[n]
        slot = _slot(links, key)
        links[slot], links[slot + 1] = key + 1, (ranks[n] << 32 | merged[n]) + 1


@helper
def _longest(tables: Tables, node: int, text: Array, at: int, stop: int) -> tuple[int, int]:
    """The id of the longest piece below that node that the text goes on with, and its end."""
    id, end = _NONE, at
    while at < stop:
        character, at = _character(text, at)
        node = _get(tables.links, node << 32 | character)
        if node == _NONE:
            break
        if tables.node_ids[node] >= 0:
            id, end = tables.node_ids[node], at
    return id, end


@helper
def _unknown(tables: Tables, text: Array, at: int, out: Array, size: int, first: int) -> int:
    """Write the ids of a character that is no piece. This text's ids start at out[first]."""
    if len(tables.byte_ids):
        for byte in range(at, _character(text, at)[1]):
            out[size] = tables.byte_ids[text[byte]]
            size += 1
    elif not (tables.fuse_unk and size > first and out[size - 1] == tables.unk):
        out[size] = tables.unk
        size += 1
    return size


@helper
def _wordpiece(tables: Tables, text: Array, start: int, stop: int, out: Array, first: int) -> int:
    characters, size, at = 0, first, start
    for byte in range(start, stop):
        characters += text[byte] & 0xC0 != 0x80
    while at < stop:
        id, at = _longest(tables, ROOT if at == start else tables.inner_root, text, at, stop)
        if id == _NONE or characters > tables.max_characters:
            out[first] = tables.unk
            return first + 1
        out[size] = id
        size += 1
    return size


@helper
def _offer(heap: Array, pending: int, merge: int, left: int) -> int:
    """Put a merge on the heap, which is ordered by rank and then from the left."""
    if merge == _NO_MERGE:
        return pending
    entry, at = merge >> 32 << 32 | left, pending
    while at and heap[(at - 1) >> 1] > entry:
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = entry
    return pending + 1


@helper
def _pop(heap: Array, last: int) -> Any:
    """Take the least entry, and let heap[last] sink from its place."""
    least, at = heap[0], 0
    while 2 * at + 1 < last:
        child = 2 * at + 1
        child += (child + 1 < last) & (heap[child + 1] < heap[child])
        if heap[child] >= heap[last]:
            break
        heap[at] = heap[child]
        at = child
    heap[at] = heap[last]
    return least


@helper
def _merge(links: Array, scratch: Scratch, count: int) -> None:
    """Merge scratch.ids[:count]. `after` then leads from 0 through those that are left."""
    ids, before, after, heap = scratch.ids, scratch.before, scratch.after, scratch.heap
    pending = int64(0)
    for n in range(count):
        before[n], after[n] = n - 1, n + 1
        pending = _offer(heap, pending, _merge_at(links, ids, n, n + 1, count), n)
    while pending:
        pending -= 1
        entry = _pop(heap, pending)
        left = entry & 0xFFFFFFFF
        right = int64(after[left])
        merge = _merge_at(links, ids, left, right, count)
        if merge >> 32 != entry >> 32:  # one of the two has merged since
            continue
        ids[left], ids[right], after[left] = merge & 0xFFFFFFFF, _NONE, after[right]
        right, previous = int64(after[left]), int64(before[left])
        before[right] = left
        pending = _offer(heap, pending, _merge_at(links, ids, left, right, count), left)
        if left:
            pending = _offer(heap, pending, _merge_at(links, ids, previous, left, count), previous)


@helper
def _merge_few(links: Array, scratch: Scratch, count: int) -> None:
    """As `_merge`. For a few pieces, to search all pairs is quicker than to keep a heap."""
    ids, before, after, merges = scratch.ids, scratch.before, scratch.after, scratch.heap
    for n in range(count):
        before[n], after[n] = n - 1, n + 1
        merges[n] = _merge_at(links, ids, n, n + 1, count)
    while True:
        least = _NO_MERGE
        for n in range(count):
            least = min(least, merges[n] >> 32 << 32 | n)
        if least >> 32 == _NO_MERGE >> 32:
            return
        left = least & 0xFFFFFFFF
        right = int64(after[left])
        ids[left], merges[right], after[left] = merges[left] & 0xFFFFFFFF, _NO_MERGE, after[right]
        before[after[left]] = left
        merges[left] = _merge_at(links, ids, left, int64(after[left]), count)
        if left:
            merges[before[left]] = _merge_at(links, ids, int64(before[left]), left, count)


@helper
def _merge_at(links: Array, ids: Array, left: int, right: int, count: int) -> Any:
    """The rank and the id of those two merged."""
    if right == count or ids[left] < 0 or ids[right] < 0:
        return _NO_MERGE
    return _get(links, _MERGES | int64(ids[left]) << 32 | ids[right]) & _NO_MERGE


@helper
def _bpe(
    tables: Tables, scratch: Scratch, text: Array, at: int, stop: int, out: Array, first: int
) -> int:
    size, links = first, tables.links
    while at < stop:
        # A stretch ends before a symbol, or between two characters that no piece has side by side.
        count, previous, symbol = int64(0), int64(_NONE), int64(_NONE)
        while at < stop:
            if tables.has_symbols:
                symbol, end = _longest(tables, int64(SYMBOL_ROOT), text, at, stop)
                if symbol != _NONE:
                    at = end
                    break
            character, end = _character(text, at)
            node = _get(links, ROOT << 32 | character)
            id = _NONE if node == _NONE else tables.node_ids[node]
            if id != _NONE or tables.unk != _NONE or len(tables.byte_ids):
                if count > _FEW // 2 and _get(links, _neighbours(previous, character)) == _NONE:
                    break
                scratch.ids[count], scratch.best[count] = id, at
                count, previous = count + 1, character
            at = end
        if count > _FEW:
            _merge(links, scratch, count)
        else:
            _merge_few(links, scratch, count)
        n = 0
        while n < count:
            if 0 <= scratch.ids[n] < tables.size:
                out[size] = scratch.ids[n]
                size += 1
            else:
                size = _unknown(tables, text, int(scratch.best[n]), out, size, first)
            n = scratch.after[n]
        if symbol != _NONE:
            out[size] = symbol
            size += 1
    return size


@helper
def _sum(tables: Tables, a: float, b: float) -> Any:
    return np.float64(np.float32(a + b)) if tables.float32 else a + b


@helper
def _reach(scratch: Scratch, start: int, end: int, id: int, score: float) -> None:
    """Of equal scores, the first to arrive stays."""
    if score > scratch.best[end]:
        scratch.second[end], scratch.best[end] = scratch.best[end], score
        scratch.before[end], scratch.ids[end] = start, id
    else:
        scratch.second[end] = max(scratch.second[end], score)


@helper
def _search(
    tables: Tables, scratch: Scratch, text: Array, base: int, stop: int, score: float
) -> Any:
    """Viterbi's search, up to a place that no piece spans. Positions count from `base`."""
    best, here, frontier = scratch.best, int64(0), int64(0)
    best[0] = score
    while here == 0 or here < frontier:
        offset = best[here]
        if tables.float32 and abs(offset) > _RESTART:
            for place in range(here, frontier + 1):
                best[place] = _sum(tables, best[place], -offset)
        node, at, is_known = int64(ROOT), base + here, False
        following = _character(text, at)[1] - base
        while at < stop and node != _NONE:
            character, at = _character(text, at)
            node = _get(tables.links, node << 32 | character)
            id = int64(_NONE if node == _NONE else tables.node_ids[node])
            while frontier < (following if id == _NONE else at - base):
                frontier += 1
                best[frontier] = scratch.second[frontier] = -np.inf
            if id != _NONE:
                _reach(scratch, here, at - base, id, _sum(tables, best[here], tables.scores[id]))
                is_known |= at - base == following
        if not is_known:
            total = _sum(tables, best[here], tables.unk_score)
            _reach(scratch, here, following, int64(_NONE), total)
        here = following
    return frontier


@helper
def _link_best(scratch: Scratch, end: int) -> float:
    """Make `after` lead from 0 along the best cut, and return its lead over the second best."""
    margin = np.inf
    while end:
        margin = min(margin, scratch.best[end] - scratch.second[end])
        start = int(scratch.before[end])
        scratch.after[start] = end
        end = start
    return margin


@helper
def _unigram(
    tables: Tables,
    scratch: Scratch,
    text: Array,
    base: int,
    stop: int,
    out: Array,
    first: int,
    score: float,
) -> tuple[int, float, float]:
    """Goes on from `score`. Returns the size of `out`, the new score, and the best cut's margin."""
    size, margin = first, np.inf
    while base < stop:
        length = _search(tables, scratch, text, base, stop, score)
        margin = min(margin, _link_best(scratch, length))
        here = int64(0)
        while here < length:
            end = int64(scratch.after[here])
            if scratch.ids[end] != _NONE:
                out[size] = scratch.ids[end]
                size += 1
            else:
                size = _unknown(tables, text, base + here, out, size, first)
                if not len(tables.byte_ids):
                    margin = -1.0  # fused unknowns hide how many scores were added
            here = end
        score = scratch.best[length]
        base += length
    return size, score, margin


@kernel("void(Tables, Scratch, Text, i8[], u4[], i8[], f4[])", **_TYPES)
def cut_parts(
    tables: Tables,
    scratch: Scratch,
    text: Array,
    offsets: Array,
    out: Array,
    out_offsets: Array,
    margins: Array,
) -> None:
    """Each text on its own. `out` needs room for an id a byte."""
    size = out_offsets[0] = int64(0)
    for n in range(len(offsets) - 1):
        start, stop = offsets[n], offsets[n + 1]
        if tables.algorithm == BPE:
            size = _bpe(tables, scratch, text, start, stop, out, size)
        elif tables.algorithm == UNIGRAM:
            size, _, margins[n] = _unigram(
                tables, scratch, text, start, stop, out, size, np.float64(0)
            )
        else:
            size = _wordpiece(tables, text, start, stop, out, size)
        out_offsets[n + 1] = size


@kernel("void(Tables, Scratch, i4[], i8[], u4[], i8[], Text, i8[], f4[], u4[], i8[])", **_TYPES)
def gather_with_scores(
    tables: Tables,
    scratch: Scratch,
    codes: Array,
    first_words: Array,
    ids: Array,
    id_offsets: Array,
    text: Array,
    text_offsets: Array,
    margins: Array,
    out: Array,
    out_offsets: Array,
) -> None:
    """SentencePiece's unigram. It sums scores along the row in float32, so rounding settles ties.

    This keeps the same sum, and cuts a word anew if rounding could outweigh its margin.
    """
    size = int64(0)
    for row in range(len(first_words) - 1):
        out_offsets[row], score = size, 0.0
        for word in range(first_words[row], first_words[row + 1]):
            code = codes[word]
            start, stop = text_offsets[code], text_offsets[code + 1]
            # A cut has at most one piece a byte. Each sum errs by at most 2**-24 of `largest`: in
            # either of two cuts, both here and where the margin was measured.
            largest = abs(score) + (stop - start) * tables.largest_score
            if largest < _RESTART and margins[code] > (stop - start) * largest * 2.0**-22:
                for at in range(id_offsets[code], id_offsets[code + 1]):
                    out[size] = ids[at]
                    size, score = size + 1, _sum(tables, score, tables.scores[ids[at]])
            else:
                size, score, _ = _unigram(tables, scratch, text, start, stop, out, size, score)
    out_offsets[-1] = size
