"""Runs of words in a column of text: MinHash signatures, and a search for the runs of test sets."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.arrays import text_hashes, to_ragged
from corpusmill.cleaning import shingle_kernels as kernels
from corpusmill.cleaning.characters import kinds
from corpusmill.cleaning.hash_index import WordRunIndex
from corpusmill.cleaning.shingle_kernels import ANCHORS, HASHES
from loaders.format.columns import Array

LEAST_WORDS = 8  # a shorter sentence is too common to be looked for within others
_NONE = np.uint32(2**32 - 1)


def sketches(sides: Sequence[pa.Array], n: int) -> tuple[Array, Array]:
    """uint32 [rows, HASHES] of minima, and bool [rows]: whether the row has a word at all."""
    minima = np.full((len(sides[0]), HASHES), _NONE)
    for number, texts in enumerate(sides):
        kernels.lower_minima(*_rows(texts), n, number, *_hash_functions(), minima)
    return minima, (minima[:, :2] != _NONE).any(1)


def runs_of(texts: pa.Array, n: int) -> Array:
    """uint64 [runs, 4], as `list_runs` gives them."""
    rows = *_rows(texts), n, min(n, LEAST_WORDS)
    found = np.empty((kernels.list_runs(*rows, np.empty((0, 4), np.uint64)), 4), np.uint64)
    kernels.list_runs(*rows, found)
    return found


def first_runs(texts: pa.Array, runs: WordRunIndex) -> Array:
    """int64 [rows]: the position in `runs.known` of the first run that each row holds, or -1."""
    found = np.full(len(texts), -1)
    sizes = np.unique(np.take(ANCHORS, np.searchsorted(ANCHORS, runs.distinct_sizes, "right") - 1))
    index = runs.bits, sizes, runs.anchors, runs.sizes, runs.known.hashes
    kernels.find_runs(*_rows(texts), *index, found)
    return found


def _rows(texts: pa.Array) -> tuple[Array, Array, Array, Array, Array, Array, Array, Array]:
    """The first arguments of each kernel."""
    rows = to_ragged(texts.fill_null(""))
    room = int(np.diff(rows.offsets).max(initial=0)) + 1
    scratch = np.empty(room, np.uint64), np.empty(room, np.int32), np.empty(room, np.uint8)
    return rows.values, rows.offsets, kinds(), _plain_forms(), _powers(), *scratch


@cache
def _plain_forms() -> Array:
    """int32, by code point: it in lower case, or 0 for one that is never seen, such as a joiner."""
    codes = np.r_[1:0xD800, 0xE000:0x20000, 0xE0000:0xE0200].astype("<u4")
    every = pa.array([codes.tobytes().decode("utf-32-le")])
    # Arrow maps each character to one. Through upper case, two lower-case forms (σ and ς) meet.
    plain = pc.replace_substring_regex(pc.utf8_lower(pc.utf8_upper(every)), r"\p{Cf}", "\0")
    plain = pc.replace_substring_regex(plain, r"[\p{Pd}\x{2212}]", "-")  # all dashes are one
    forms = np.arange(0x110000, dtype=np.int32)
    forms[codes] = np.frombuffer(plain[0].as_py().encode("utf-32-le"), "<u4")
    return forms


@cache
def _powers() -> Array:
    return np.append(np.uint64(1), np.full(kernels.LONGEST, kernels.BASE).cumprod())


@cache
def _hash_functions() -> tuple[Array, Array]:
    """Odd factors, and terms. They decide versions, so they come from no library's generator."""
    random = text_hashes(pa.array(map(str, range(HASHES)), pa.large_string())).astype(np.uint32)
    return random[:, 0] | np.uint32(1), random[:, 1].copy()
