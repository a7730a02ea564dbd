"""Kernels on raw text: cutting rows into words, and giving each distinct word a code."""

from typing import Any

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from corpusmill.arrays import lengths, to_ragged
from corpusmill.tokenizers.fast.compiling import helper, kernel, unsigned
from corpusmill.tokenizers.fast.pipeline import FOLLOWS, SAFE, UNSEEN
from corpusmill.tokenizers.fast.utf8 import character_at
from loaders.format.columns import Array, Ragged

CHARACTERS = 0x110000
BREAK = 0xFF  # no UTF-8 has this byte

_PADDING = 16  # bytes after any text, so that a kernel may read eight at a time
_INLINE = 11  # a word of up to so many bytes is its own key
_BATCH = 64  # so many slots are fetched from memory together
_MIX, _MIX_AGAIN = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D  # odd, with well-spread bits


class GrowingRows:
    """A ragged array that grows. Room that is never written takes no memory."""

    def __init__(self, dtype: type) -> None:
        self.values: Array = np.empty(_PADDING, dtype)
        self.offsets: Array = np.zeros(1, np.int64)
        self.count = 0

    @property
    def size(self) -> int:
        return int(self.offsets[self.count])

    def reserve(self, rows: int, values: int) -> None:
        self.values = with_room(self.values, self.size, values + _PADDING)
        self.offsets = with_room(self.offsets, self.count + 1, rows)

    def extend(self, rows: Ragged) -> None:
        self.reserve(len(rows), len(rows.values))
        self.values[self.size : self.size + len(rows.values)] = rows.values
        self.offsets[self.count : self.count + len(rows) + 1] = rows.offsets + self.size
        self.count += len(rows)


def with_room(array: Array, used: int, more: int) -> Array:
    if used + more <= len(array):
        return array
    larger = np.empty(2 * used + more, array.dtype)
    larger[:used] = array[:used]
    return larger


class PaddedText:
    """Rows of text, as the kernels take them."""

    def __init__(self, texts: pa.Array) -> None:
        rows = to_ragged(texts)
        self.text = np.concatenate([rows.values, np.zeros(_PADDING, np.uint8)])
        self.offsets = rows.offsets

    def unseen(self, kinds: Array) -> list[int]:
        """The characters beyond ASCII whose kind is UNSEEN. Their kind is set to 0."""
        found = np.empty(min(len(self.text), CHARACTERS), np.int32)
        return list(found[: _find_unseen(self.text, kinds, found)].tolist())

    def cut(self, kinds: Array) -> tuple[Array, Array]:
        """Words, which end before each space that follows a SAFE character.

        Returns int64 [words + 1]: twice each word's position, plus 1 if it starts its row; and
        int64 [rows + 1]: each row's first word. With no `kinds`, every space ends a word.
        """
        bounds = np.empty(len(self.text) + len(self.offsets), np.int64)
        first_words = np.empty(len(self.offsets), np.int64)
        _cut(self.text, self.offsets, kinds, bounds, first_words)
        return bounds[: first_words[-1] + 1], first_words


class WordTable:
    """Codes count from 0, in order of first sight. A word is kept without the space before it."""

    def __init__(self, *, first_apart: bool) -> None:
        self.first_apart = first_apart  # whether a word gets another code where it starts a row
        self.words = GrowingRows(np.uint8)
        self.is_first = np.empty(0, np.bool_)  # [words]
        # Two int64 a slot: a word's first 8 bytes; then its next 3, its length, and its code.
        self._slots = np.zeros(2 * 2**17, np.int64)

    def __len__(self) -> int:
        return self.words.count

    def texts(self, start: int = 0) -> pa.Array:
        offsets = self.words.offsets[start : len(self) + 1]
        buffers = pa.py_buffer(offsets), pa.py_buffer(self.words.values)
        return pa.LargeStringArray.from_buffers(len(offsets) - 1, *buffers)

    def codes(self, block: PaddedText, bounds: Array) -> Array:
        """int32 [words]. New words are added."""
        codes, keys = np.empty(len(bounds) - 1, np.int32), np.empty(3 * _BATCH, np.int64)
        words, done = self.words, 0
        words.reserve(len(codes), len(block.text))
        self.is_first = with_room(self.is_first, len(self), len(codes))
        while True:
            done, words.count = _look_up(
                block.text,
                bounds,
                done,
                int(self.first_apart),
                self._slots,
                keys,
                words.values,
                words.offsets,
                self.is_first,
                words.count,
                codes,
            )
            if done == len(codes):
                return codes
            old, self._slots = self._slots, np.zeros(2 * len(self._slots), np.int64)
            _move(old, np.empty(len(self), np.int64), self._slots)


class WordCounter:
    """Sums the weights of the rows in which each distinct word occurs."""

    def __init__(self) -> None:
        self._table = WordTable(first_apart=False)
        self._counts: Array = np.empty(0, np.int64)

    def add(self, block: PaddedText, bounds: Array, first_words: Array, weights: Array) -> None:
        known = len(self._table)
        codes = self._table.codes(block, bounds)
        self._counts = with_room(self._counts, known, len(self._table) - known)
        self._counts[known : len(self._table)] = 0
        _add_weights(codes, first_words, weights.astype(np.int64), self._counts)

    def totals(self) -> tuple[pa.Array, Array]:
        """Return the words, but for the empty one, and their int64 counts."""
        words = self._table.texts()
        is_word = lengths(words) > 0
        return words.filter(is_word), self._counts[: len(words)][is_word]


@intrinsic
def _load(context: Any, array: Any, at: Any) -> Any:
    """The eight bytes from array[at] on, as a little-endian int64."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.int64(array, types.int64), build


@intrinsic
def _prefetch(context: Any, array: Any, at: Any) -> Any:
    """Start to fetch array[at] from memory."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        fetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer], shape)
        address = builder.bitcast(builder.gep(data, [values[1]]), pointer)
        builder.call(fetch, [address, number(0), number(3), number(1)])  # to read, to keep, data

    return types.void(array, types.int64), build


load: Any = _load
prefetch: Any = _prefetch


@kernel("i8(u1[], u1[], i4[])")
def _find_unseen(text: Array, kinds: Array, found: Array) -> int:
    count = 0
    for start in range(0, len(text) - 8, 8):
        if load(text, start) & ~0x7F7F7F7F7F7F7F7F:
            for at in range(start, start + 8):
                if text[at] >= 0xC0:
                    code, _ = character_at(text, at, len(text))
                    if kinds[code] == UNSEEN:
                        found[count], kinds[code] = code, 0
                        count += 1
    return count


@kernel("void(u1[], i8[], u1[], i8[], i8[])")
def _cut(text: Array, offsets: Array, kinds: Array, bounds: Array, first_words: Array) -> None:
    count = 0
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        first_words[row] = count
        if start == stop:
            continue
        bounds[count] = 2 * start + 1
        count = spaces = count + 1
        for at in range(start, stop):  # no branch, since spaces cannot be predicted
            bounds[unsigned(spaces)] = 2 * at
            spaces += text[unsigned(at)] == 32
        if not len(kinds):
            count = spaces
        for space in range(count, spaces):
            bound = bounds[unsigned(space)]
            at, kind = bound >> 1, FOLLOWS
            if at > start and text[unsigned(at - 1)] < 0x80:
                at -= 1
                kind = kinds[text[unsigned(at)]]
            while kind == FOLLOWS and at > start:
                at -= 1
                while text[at] & 0xC0 == 0x80:
                    at -= 1
                kind = kinds[character_at(text, at, len(text))[0]]
            bounds[unsigned(count)] = bound
            count += kind == SAFE
    first_words[-1], bounds[count] = count, 2 * offsets[-1]


@helper
def _low_bytes(value: int, count: int) -> int:
    """`count` is from 0 to 8. The shift is in two halves, as one of 64 bits is undefined."""
    return value & ~((-1 << 4 * count) << 4 * count)


@helper
def _word(bounds: Array, word: int) -> tuple[int, int, int]:
    """1 if it starts its row; where it starts, after its space; and its size."""
    first = bounds[unsigned(word)] & 1
    start = (bounds[unsigned(word)] >> 1) + 1 - first
    return first, start, (bounds[unsigned(word + 1)] >> 1) - start


@helper
def _home(slots: Array, head: int, tail: int) -> int:
    mixed = (head ^ (head >> 29) ^ tail * _MIX_AGAIN) * _MIX
    return (mixed >> 32) & (len(slots) - 2)


@kernel("UniTuple(i8, 2)(u1[], i8[], i8, i8, i8[], i8[], u1[], i8[], b1[], i8, i4[])")
def _look_up(
    text: Array,
    bounds: Array,
    done: int,
    first_apart: int,
    slots: Array,
    keys: Array,
    spellings: Array,
    offsets: Array,
    is_first: Array,
    count: int,
    codes: Array,
) -> tuple[int, int]:
    """Goes on from word `done` until the table is half full. Returns `done` and `count` anew."""
    while done < len(codes) and 4 * count < len(slots):
        batch = min(_BATCH, len(codes) - done)
        for n in range(batch):
            first, start, size = _word(bounds, done + n)
            head = _low_bytes(load(text, start), min(size, 8))
            tail = _low_bytes(load(text, start + 8), min(max(size - 8, 0), 3))
            if size > _INLINE:  # the key is a hash, so the spelling must be compared too
                for at in range(start + 8, start + size, 8):
                    more = _low_bytes(load(text, at), min(start + size - at, 8))
                    head = ((head ^ (head >> 29)) * _MIX) ^ more
            tail |= (1 + min(size, _INLINE + 1)) << 24 | (first & first_apart) << 30
            slot = _home(slots, head, tail)
            keys[3 * n], keys[3 * n + 1], keys[3 * n + 2] = head, tail, slot
            prefetch(slots, slot)
        for n in range(batch):
            head, tail, slot = keys[3 * n], keys[3 * n + 1], keys[3 * n + 2]
            entry = slots[unsigned(slot + 1)]
            is_short = (tail >> 24) & 0xF <= 1 + _INLINE
            if (slots[unsigned(slot)] == head) & (entry & 0xFFFFFFFF == tail) & is_short:
                codes[unsigned(done + n)] = entry >> 32
                continue
            first, start, size = _word(bounds, done + n)
            while entry:
                if slots[slot] == head and entry & 0xFFFFFFFF == tail:
                    if size <= _INLINE:
                        break
                    known, same = offsets[entry >> 32], 0
                    if offsets[(entry >> 32) + 1] - known == size:
                        while same < size and spellings[known + same] == text[start + same]:
                            same += 1
                    if same == size:
                        break
                slot = (slot + 2) & (len(slots) - 1)
                entry = slots[slot + 1]
            if entry == 0:
                entry = count << 32 | tail
                slots[slot], slots[slot + 1] = head, entry
                for at in range(size):
                    spellings[offsets[count] + at] = text[start + at]
                offsets[count + 1], is_first[count] = offsets[count] + size, first
                count += 1
            codes[done + n] = entry >> 32
        done += batch
    return done, count


@kernel("void(i8[], i8[], i8[])")
def _move(old: Array, places: Array, slots: Array) -> None:
    """In the order of the codes, so that frequent words get the first slot that they try."""
    for at in range(0, len(old), 2):
        if old[at + 1]:
            places[old[at + 1] >> 32] = at
    for at in places:
        slot = _home(slots, old[at], old[at + 1] & 0xFFFFFFFF)
        while slots[slot + 1]:
            slot = (slot + 2) & (len(slots) - 1)
        slots[slot], slots[slot + 1] = old[at], old[at + 1]


@kernel("void(i4[], i8[], i8[], i8[])")
def _add_weights(codes: Array, first_words: Array, weights: Array, counts: Array) -> None:
    """Add each row's weight to the count of each of its words."""
    for row in range(len(weights)):
        for word in range(first_words[row], first_words[row + 1]):
            counts[codes[word]] += weights[row]


@kernel("void(i4[], i8[], u4[], i8[], u4[], i8[])")
def gather(
    codes: Array, first_words: Array, ids: Array, offsets: Array, out: Array, out_offsets: Array
) -> None:
    """Write each word's ids, row by row. Both `ids` and `out` need room for four more."""
    size, last = 0, len(codes) - 1
    for row in range(len(first_words) - 1):
        out_offsets[row] = size
        for word in range(first_words[row], first_words[row + 1]):
            prefetch(offsets, codes[unsigned(min(word + 32, last))])
            prefetch(ids, offsets[unsigned(codes[unsigned(min(word + 16, last))])])
            code = codes[unsigned(word)]
            start = offsets[unsigned(code)]
            length = offsets[unsigned(code + 1)] - start
            for n in range(4):  # no branch on the length, for nearly all words
                out[unsigned(size + n)] = ids[unsigned(start + n)]
            if length > 4:
                for n in range(4, length):
                    out[unsigned(size + n)] = ids[unsigned(start + n)]
            size += length
    out_offsets[-1] = size


@kernel("UniTuple(i8, 2)(i4[], i8[])")
def sizes(codes: Array, offsets: Array) -> tuple[int, int]:
    """The sum of those rows' lengths, and the largest."""
    total = largest = 0
    for code in codes:
        length = offsets[unsigned(code + 1)] - offsets[unsigned(code)]
        total, largest = total + length, max(largest, length)
    return total, largest


@kernel("void(Text, i8[], i4[], u1[], i8[], u1[], u1[], i8[], i8[], b1[])")
def respell(
    text: Array,
    offsets: Array,
    numbers: Array,
    spellings: Array,
    spelling_offsets: Array,
    prefix: Array,
    out: Array,
    part_offsets: Array,
    first_parts: Array,
    is_left: Array,
) -> None:
    """Write each character's spelling. A part starts with the prefix, and ends at a BREAK."""
    size = parts = 0
    for word in range(len(is_left)):
        first_parts[word], first_byte, is_open = parts, size, False
        is_left[word] |= offsets[word] == offsets[word + 1]
        for at in range(offsets[word], offsets[word + 1]):
            if text[at] & 0xC0 == 0x80:
                continue
            number = numbers[character_at(text, at, len(text))[0]]
            is_left[word] |= number == 0
            if is_left[word]:
                break
            for place in range(spelling_offsets[number], spelling_offsets[number + 1]):
                if spellings[place] != BREAK:
                    if not is_open:
                        part_offsets[parts] = size
                        parts += 1
                        for n in range(len(prefix)):
                            out[size + n] = prefix[n]
                        size += len(prefix)
                    out[size] = spellings[place]
                    size += 1
                is_open = spellings[place] != BREAK
        if is_left[word]:
            size, parts = first_byte, first_parts[word]
    first_parts[-1], part_offsets[parts] = parts, size
