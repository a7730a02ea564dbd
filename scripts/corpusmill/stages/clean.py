"""Judge each row of a shard on its own, and hash it for the rules that look across shards."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpusmill.arrays import lengths, normalized, text_hashes, to_numpy
from corpusmill.cleaning import judge, loose
from corpusmill.cleaning.reasons import REASONS
from corpusmill.config.clean import Dedup
from corpusmill.stages.deduplicate import sorted_repeats
from corpusmill.stages.overlap import NO_SENTENCE
from corpusmill.stages.shards import NO_ROW, kept_text, padding, text_blocks, write_arrays
from corpusmill.stages.tasks import CleanRows
from loaders.rows import Array

_ODD = np.uint64(0x9E3779B97F4A7C15)


def run(task: CleanRows, output: Path, threads: int) -> None:
    parts: dict[str, list[Array]] = defaultdict(list)
    for read, prepared in _blocks(task):
        for name, array in _block(task, read, prepared).items():
            parts[name].append(array)
    arrays = {name: np.concatenate(blocks) for name, blocks in parts.items()}
    if (absent := padding(task.text)).any():
        arrays["destination"] = absent * np.uint8(NO_ROW)
    if task.dedup:
        # Sorted, so that a job that owns a range of keys reads only that range.
        rows = np.flatnonzero(arrays["reason"] == 0)
        high, low = np.ascontiguousarray(arrays.pop("key")[rows].T)
        order, repeated = sorted_repeats(high, low, rows)
        arrays["reason"][rows[order[repeated]]] = REASONS.index("duplicate")
        first = order[~repeated]
        arrays |= {"key.high": high[first], "key.low": low[first], "key.row": rows[first]}
    sizes = [array for name, array in arrays.items() if name.startswith("bytes.")]
    write_arrays(output, arrays, kept_text(arrays, sizes))


def _blocks(task: CleanRows) -> Iterator[tuple[list[pa.Array], list[pa.Array]]]:
    """Each block as read and as prepared. An empty one comes first, so that arrays exist."""
    empty = [pa.array([], pa.large_string()) for _ in task.text.columns]
    yield empty, empty
    both = zip(text_blocks(task.text), text_blocks(task.prepared), strict=True)
    for (_, read), (_, prepared) in both:
        read = [normalized(column, task.normalize) for column in read]
        same = task.prepared == task.text
        yield read, read if same else [normalized(column, task.normalize) for column in prepared]


def _block(task: CleanRows, read: list[pa.Array], prepared: list[pa.Array]) -> dict[str, Array]:
    langs = task.text.columns
    reason = np.zeros(len(read[0]), np.uint8)
    present = to_numpy(prepared[-1].is_valid())
    if task.rules and present.any():
        rest = prepared if present.all() else [column.filter(present) for column in prepared]
        reason[present] = judge(task.rules, rest, langs)
    reason[~present] = REASONS.index("hook")
    arrays = {"reason": reason}
    arrays |= {f"bytes.{n}": lengths(column).astype(np.uint32) for n, column in enumerate(prepared)}
    known: dict[int, Array] = {}

    def hashes(column: pa.Array) -> Array:
        if id(column) not in known:
            known[id(column)] = text_hashes(column)
        return known[id(column)]

    if task.hash_sentences:
        for number, column in enumerate(read):
            has_text = lengths(column) > 0
            arrays[f"sentence.{number}"] = np.where(has_text, hashes(column)[:, 0], NO_SENTENCE)
    if task.hash_rows:
        # A sum does not depend on the direction of a pair.
        for name, columns in (("row.read", read), ("row.prepared", prepared)):
            arrays[name] = np.sum([hashes(column)[:, 1] for column in columns], 0, np.uint64)
    if task.dedup:
        exact = task.dedup.match == "exact"
        sides = [hashes(c) if exact else text_hashes(loose(c)) for c in prepared]
        arrays["key"] = _key(task.dedup, sides, to_numpy(prepared[0].is_valid()), langs)
    return arrays


def _key(dedup: Dedup, sides: list[Array], has_source: Array, langs: Sequence[str]) -> Array:
    """uint64 [rows, 2]. Rows of different pairs never repeat each other."""
    if dedup.side == "source":  # rows without a source repeat each other only by their targets
        sides = [sides[0], sides[1] * ~has_source[:, None]]
    key = text_hashes(pa.array([" ".join(langs)], pa.large_string()))
    for side in sides[1:] if dedup.side == "target" else sides:
        key = key * _ODD + side
    return key
